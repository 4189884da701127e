muster_library(muster_controller
  SOURCES controller.cc metrics.cc
          diagnosis/findings.cc diagnosis/inspector.cc
          jobs/archive.cc jobs/departures.cc jobs/history.cc jobs/host_names.cc jobs/lanes.cc
          jobs/launch_failures.cc jobs/launch_probes.cc jobs/layout.cc jobs/lifecycle.cc
          jobs/live_job.cc jobs/outcome.cc jobs/planner.cc jobs/queue.cc jobs/reconciler.cc
          jobs/relations.cc jobs/reservations.cc jobs/signals.cc jobs/validation.cc
          names/name_expiry.cc names/name_table.cc names/receipts.cc names/requests.cc
          nodes/node_table.cc
          output/disk_shelf.cc output/disk_thread.cc output/job_output.cc output/output_budget.cc
          output/output_log.cc output/outputs.cc output/store_shelf.cc
          placement/admission.cc placement/cycle.cc placement/drawing.cc placement/placement.cc placement/seater.cc
          service/agents_service.cc service/connections_service.cc service/core.cc
          service/jobs_service.cc service/names_service.cc service/ranks_service.cc
          service/nodes_service.cc service/output_service.cc service/stdin_service.cc
          store/disk.cc store/etcd_client.cc store/etcd_leadership.cc store/etcd_store.cc
          store/etcd_upkeep.cc store/records.cc store/sqlite_database.cc store/sqlite_store.cc
  USES muster_common)
target_link_libraries(muster_controller PRIVATE sqlite)
