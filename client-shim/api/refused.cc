// The calls that Muster does not serve. They exist because a program that imports a missing symbol
// does not load. None looks at its arguments, so none is declared with any; this file therefore
// stays away from the headers that declare them.

#include <pmix_common.h>

extern "C" {

#define REFUSE(name) \
  pmix_status_t PMIx_##name() { return PMIX_ERR_NOT_SUPPORTED; }

// Groups that change while they live.
REFUSE(Group_invite)
REFUSE(Group_invite_nb)
REFUSE(Group_join)
REFUSE(Group_join_nb)
REFUSE(Group_leave)
REFUSE(Group_leave_nb)

// Services of a resource manager.
REFUSE(Session_control)
REFUSE(Process_monitor)
REFUSE(Process_monitor_nb)
REFUSE(Get_credential)
REFUSE(Get_credential_nb)
REFUSE(Validate_credential)
REFUSE(Validate_credential_nb)
REFUSE(Register_attributes)
REFUSE(Resource_block)
REFUSE(Resource_block_nb)
void PMIx_Heartbeat() {}

// Fabrics.
REFUSE(Fabric_register)
REFUSE(Fabric_register_nb)
REFUSE(Fabric_update)
REFUSE(Fabric_update_nb)
REFUSE(Fabric_deregister)
REFUSE(Fabric_deregister_nb)

// The tool interface.
REFUSE(tool_init)
REFUSE(tool_finalize)
REFUSE(tool_attach_to_server)
REFUSE(tool_set_server_module)
REFUSE(tool_disconnect)
REFUSE(tool_get_servers)
REFUSE(tool_set_server)
REFUSE(IOF_pull)
REFUSE(IOF_push)
REFUSE(IOF_deregister)
bool PMIx_tool_is_connected() { return false; }
pmix_status_t PMIx_tool_connect_to_server(pmix_proc_t* /*proc*/, pmix_info_t* /*info*/,
                                          size_t /*ninfo*/) {
  return PMIX_ERR_NOT_SUPPORTED;
}

// The server interface, which Open MPI 4.1 links for the sake of its own daemon.
REFUSE(server_init)
REFUSE(server_finalize)
REFUSE(server_register_nspace)
REFUSE(server_register_client)
REFUSE(server_setup_fork)
REFUSE(server_setup_application)
REFUSE(server_setup_local_support)
REFUSE(server_dmodex_request)
REFUSE(server_IOF_deliver)
REFUSE(server_collect_inventory)
REFUSE(server_deliver_inventory)
REFUSE(server_collect_job_info)
REFUSE(server_define_process_set)
REFUSE(server_delete_process_set)
REFUSE(server_register_resources)
REFUSE(server_deregister_resources)
REFUSE(server_generate_locality_string)
REFUSE(generate_regex)
REFUSE(generate_ppn)

void PMIx_server_deregister_nspace(const char* /*nspace*/, pmix_op_cbfunc_t callback, void* data) {
  if (callback != nullptr) callback(PMIX_ERR_NOT_SUPPORTED, data);
}

void PMIx_server_deregister_client(const pmix_proc_t* /*proc*/, pmix_op_cbfunc_t callback,
                                   void* data) {
  if (callback != nullptr) callback(PMIX_ERR_NOT_SUPPORTED, data);
}

}  // extern "C"
