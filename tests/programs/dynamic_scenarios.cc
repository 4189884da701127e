// Spawn, events and groups.

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <semaphore>
#include <span>

#include "tests/programs/probe.h"

namespace probe {
namespace {

// Receives events of one code.
class Inbox {
 public:
  explicit Inbox(pmix_status_t code) {
    const pmix_info_t self = Typed(PMIX_EVENT_RETURN_OBJECT, this, PMIX_POINTER);
    id_ = PMIx_Register_event_handler(&code, 1, const_cast<pmix_info_t*>(&self), 1, Handle, nullptr,
                                      nullptr);
    EXPECT(id_ >= 0);
  }
  ~Inbox() { PMIx_Deregister_event_handler(id_, nullptr, nullptr); }

  // The source's rank, and then the event's strings and exit status.
  std::string Next() {
    ready_.acquire();
    const std::lock_guard lock(mutex_);
    std::string first = events_.front();
    events_.erase(events_.begin());
    return first;
  }

 private:
  static void Handle(size_t /*id*/, pmix_status_t /*code*/, const pmix_proc_t* source,
                     pmix_info_t* infos, size_t count, pmix_info_t* /*results*/,
                     size_t /*nresults*/, pmix_event_notification_cbfunc_fn_t done, void* data) {
    std::string text = source->rank == PMIX_RANK_WILDCARD ? "*" : std::to_string(source->rank);
    for (const pmix_info_t& info : std::span(infos, count)) {
      if (info.value.type == PMIX_STRING) text += " " + TextOf(info.value);
      if (info.value.type == PMIX_INT) text += " " + std::to_string(info.value.data.integer);
    }
    auto& inbox = *static_cast<Inbox*>(infos[count - 1].value.data.ptr);
    {
      const std::lock_guard lock(inbox.mutex_);
      inbox.events_.push_back(text);
    }
    inbox.ready_.release();
    done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, data);
  }

  int id_;
  std::mutex mutex_;
  std::vector<std::string> events_;
  std::counting_semaphore<> ready_{0};
};

struct App {
  Arguments argv;
  int count = 1;
  Infos infos;
};

// The child's namespace, or the name of the error.
std::string Spawn(std::vector<App> given, const Infos& infos = {}) {
  std::vector<std::vector<char*>> argvs(given.size());
  std::vector<pmix_app_t> apps;
  for (App& app : given) {
    std::vector<char*>& argv = argvs[apps.size()];
    for (std::string& word : app.argv) argv.push_back(word.data());
    argv.push_back(nullptr);
    apps.push_back({.argv = argv.data(),
                    .maxprocs = app.count,
                    .info = app.infos.data(),
                    .ninfo = app.infos.size()});
  }
  pmix_nspace_t child = {};
  const pmix_status_t status =
      PMIx_Spawn(infos.data(), infos.size(), apps.data(), apps.size(), child);
  return status == PMIX_SUCCESS ? child : PMIx_Error_string(status);
}

Arguments Myself(const std::string& scenario) {
  return {std::filesystem::read_symlink("/proc/self/exe"), scenario};
}

pmix_info_t Variable(const char* action, std::string value) {
  std::string name = "CHAIN";
  const pmix_envar_t variable{name.data(), value.data(), ','};
  return Typed(action, &variable, PMIX_ENVAR);
}

// Connects to another job, gets from it, and parts from it.
void Visit(const std::string& other) {
  const std::vector<pmix_proc_t> both = {Job(), Peer(PMIX_RANK_WILDCARD, other)};
  Put("home", self.nspace);
  Commit();
  EXPECT(PMIx_Connect(both.data(), both.size(), nullptr, 0) == PMIX_SUCCESS);
  EXPECT(Get(Peer(0, other), "home", {Flag(PMIX_OPTIONAL)}) == other);
  EXPECT(!Get(Peer(0, other), PMIX_HOSTNAME).starts_with("PMIX_"));
  EXPECT(PMIx_Disconnect(both.data(), both.size(), nullptr, 0) == PMIX_SUCCESS);
}

}  // namespace

// Rank 0 raises events before the others listen. They come in order, to those in range.
void Notify(const Arguments& /*arguments*/) {
  constexpr pmix_status_t kCode = PMIX_EXTERNAL_ERR_BASE - 1;
  const auto raise = [](pmix_data_range_t range, const std::string& text, Infos infos = {}) {
    infos.push_back(Text("text", text));
    std::promise<pmix_status_t> sent;
    EXPECT(PMIx_Notify_event(kCode, nullptr, range, infos.data(), infos.size(), Fulfil, &sent) ==
           PMIX_SUCCESS);
    EXPECT(sent.get_future().get() == PMIX_SUCCESS);
  };
  const pmix_proc_t last = Peer(size - 1);
  if (self.rank == 0) {
    raise(PMIX_RANGE_LOCAL, "near");
    raise(PMIX_RANGE_CUSTOM, "last", {Typed(PMIX_EVENT_CUSTOM_RANGE, &last, PMIX_PROC)});
    raise(PMIX_RANGE_NAMESPACE, "all");
  }
  Fence();

  Inbox inbox(kCode);
  if (SharesNodeWith(0)) EXPECT(inbox.Next() == "0 near");
  if (self.rank == last.rank) EXPECT(inbox.Next() == "0 last");
  EXPECT(inbox.Next() == "0 all");
}

// As much as OpenPMIx's own client promises: all the others hear, if they are listening.
void Announce(const Arguments& /*arguments*/) {
  constexpr pmix_status_t kCode = PMIX_EXTERNAL_ERR_BASE - 1;
  Inbox inbox(kCode);
  Fence();
  const pmix_info_t text = Text("text", "news");
  if (self.rank == 0) {
    std::promise<pmix_status_t> sent;
    EXPECT(PMIx_Notify_event(kCode, &self, PMIX_RANGE_NAMESPACE, &text, 1, Fulfil, &sent) ==
           PMIX_SUCCESS);
    sent.get_future().wait();
  }
  if (self.rank != 0) EXPECT(inbox.Next().starts_with("0 news"));
  Fence();
}

void Groups(const Arguments& /*arguments*/) {
  const auto construct = [](const char* name, const std::vector<pmix_proc_t>& members) {
    Results results;
    EXPECT(PMIx_Group_construct(name, members.data(), members.size(), nullptr, 0, &results.infos,
                                &results.count) == PMIX_SUCCESS);
    EXPECT(std::strcmp(results.infos[0].key, PMIX_GROUP_CONTEXT_ID) == 0);
    return std::to_string(results.infos[0].value.data.size);
  };
  std::vector<pmix_proc_t> half;
  for (pmix_rank_t rank = self.rank % 2; rank < size; rank += 2) half.push_back(Peer(rank));
  const std::string whole = construct("whole", {Job()});
  const std::string part = construct("half", half);
  Put("ids", whole + part);
  Commit();
  Fence({}, {Peer(PMIX_RANK_WILDCARD, "half")});
  EXPECT(whole != part && Get(half.back(), "ids") == whole + part);
  EXPECT(PMIx_Group_destruct("whole", nullptr, 0) == PMIX_SUCCESS);
  EXPECT(PMIx_Group_destruct("whole", nullptr, 0) == PMIX_ERR_NOT_FOUND);
  EXPECT(construct("whole", {Job()}) != whole);
  std::promise<pmix_status_t> gone;
  EXPECT(PMIx_Group_destruct_nb("whole", nullptr, 0, Fulfil, &gone) == PMIX_SUCCESS);
  EXPECT(gone.get_future().get() == PMIX_SUCCESS);
}

// As Open MPI 6 does it, but each rank names the members in its own way.
void GroupData(const Arguments& /*arguments*/) {
  std::vector<pmix_proc_t> members = {Job()};
  if (self.rank > 0) members.clear();
  for (pmix_rank_t at = 0; self.rank > 0 && at < size; ++at)
    members.push_back(Peer((self.rank + at) % size));
  pmix_info_t own = Text("pmix.grp.lclid", "of " + std::to_string(self.rank));
  const pmix_data_array_t brought{PMIX_INFO, 1, &own};
  const pmix_info_t info = Typed("pmix.grp.info", &brought, PMIX_DATA_ARRAY);
  Results results;
  EXPECT(PMIx_Group_construct("all", members.data(), members.size(), &info, 1, &results.infos,
                              &results.count) == PMIX_SUCCESS);
  const Infos within = {Typed(PMIX_GROUP_CONTEXT_ID, &results.infos[0].value.data.size, PMIX_SIZE)};
  EXPECT(Get(Peer(size - 1, "all"), "pmix.grp.lclid", within) == "of " + std::to_string(size - 1));
  Put("late", "value");
  Commit();
  EXPECT(PMIx_Group_destruct("all", nullptr, 0) == PMIX_SUCCESS);
  EXPECT(Get(Peer((self.rank + 1) % size), "late", {Flag(PMIX_IMMEDIATE)}) == "value" ||
         !SharesNodeWith((self.rank + 1) % size));
  EXPECT(Get(Peer(0), "pmix.grp.lclid", within) == "of 0");
  Fence();
}

void SpawnAndVisit(const Arguments& /*arguments*/) {
  EXPECT(Spawn({{{"no-such-program"}}}) == "PMIX_ERR_NOT_FOUND");
  pmix_info_t unknown = Flag("no.such.directive");
  unknown.flags = PMIX_INFO_REQD;
  EXPECT(Spawn({{{"true"}, 1, {unknown}}}) == "PMIX_ERR_NOT_SUPPORTED");
  EXPECT(PMIx_Connect(nullptr, 0, nullptr, 0) == PMIX_ERR_BAD_PARAM);

  Inbox ends(PMIX_EVENT_JOB_END);
  const Infos of_app = {Variable(PMIX_APPEND_ENVAR, "app"), Variable(PMIX_ADD_ENVAR, "ignored"),
                        Text(PMIX_WDIR, "tmp"), Flag("only.a.wish")};
  Visit(Spawn({{Myself("spawned"), 2, of_app}, {Myself("spawned"), 1, of_app}},
              {Variable(PMIX_SET_ENVAR, "set"), Variable(PMIX_PREPEND_ENVAR, "job"),
               Text("gift", "for you"), Flag(PMIX_NOTIFY_COMPLETION)}));
  EXPECT(ends.Next() == "* 0");
}

void Spawned(const Arguments& /*arguments*/) {
  EXPECT(std::string(std::getenv("CHAIN")) == "job,set,app");
  EXPECT(std::filesystem::current_path().filename() == "tmp");
  EXPECT(Get(Job(), "gift") == "for you");
  EXPECT(Get(self, PMIX_APPNUM) == (self.rank < 2 ? "u32:0" : "u32:1"));
  pmix_value_t* parent = nullptr;
  EXPECT(PMIx_Get(&self, PMIX_PARENT_ID, nullptr, 0, &parent) == PMIX_SUCCESS);
  Visit(parent->data.proc->nspace);
  PMIX_VALUE_RELEASE(parent);
}

// COUNT HOST COMMAND...: rank 0 spawns that, and prints the error if there is one.
void SpawnCommand(const Arguments& arguments) {
  if (self.rank == 0) {
    const App app{{arguments.begin() + 2, arguments.end()},
                  std::stoi(arguments.at(0)),
                  {Text(PMIX_HOST, arguments.at(1))}};
    if (const std::string child = Spawn({app}); child.starts_with("PMIX_"))
      std::puts(child.c_str());
  }
  Fence();
}

// SCRIPT KEY[=VALUE]...: spawns two ranks of the script, with those directives.
void SpawnWith(const Arguments& arguments) {
  Infos infos;
  for (const std::string& word : std::span(arguments).subspan(1)) {
    const size_t equals = word.find('=');
    const std::string key = word.substr(0, equals);
    infos.push_back(key == word ? Flag(key.c_str()) : Text(key.c_str(), word.substr(equals + 1)));
  }
  Spawn({{{"sh", "-c", arguments[0]}, 2}}, infos);
}

// RANK: waits to hear of its death, and then passes a fence without it.
void Mourn(const Arguments& arguments) {
  static std::promise<pmix_rank_t> dead;
  const auto handler = [](size_t /*id*/, pmix_status_t /*code*/, const pmix_proc_t* source,
                          pmix_info_t* /*info*/, size_t /*ninfo*/, pmix_info_t* /*results*/,
                          size_t /*nresults*/, pmix_event_notification_cbfunc_fn_t done,
                          void* data) {
    dead.set_value(source->rank);
    done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, data);
  };
  pmix_status_t code = PMIX_ERR_PROC_TERM_WO_SYNC;
  EXPECT(PMIx_Register_event_handler(&code, 1, nullptr, 0, handler, nullptr, nullptr) >= 0);
  std::puts("waiting");
  std::fflush(stdout);
  EXPECT(dead.get_future().get() == std::stoul(arguments.at(0)));
  Fence();
}

// In a recoverable job, rank 0 has the last rank killed.
void Survive(const Arguments& /*arguments*/) {
  Inbox deaths(PMIX_ERR_PROC_TERM_WO_SYNC);
  const pmix_proc_t last = Peer(size - 1);
  Put("will", "written");
  Commit();
  Fence();
  const pmix_info_t kill = Flag(PMIX_JOB_CTRL_KILL);
  if (self.rank == 0)
    EXPECT(PMIx_Job_control(&last, 1, &kill, 1, nullptr, nullptr) == PMIX_SUCCESS);
  if (self.rank == last.rank) pause();
  Fence({Flag(PMIX_COLLECT_DATA)});
  EXPECT(deaths.Next() == std::to_string(last.rank) + " 137");
  EXPECT(Get(last, "will") == "written");
}

// SLOTS: all that are free. It pauses while it holds them, and then spawns into them.
void Allocate(const Arguments& arguments) {
  const auto ask = [](pmix_alloc_directive_t what, int slots) {
    pmix_info_t wanted = Info(PMIX_ALLOC_NUM_CPUS, slots);
    Results results;
    return PMIx_Allocation_request(what, &wanted, 1, &results.infos, &results.count);
  };
  const int slots = std::stoi(arguments.at(0));
  EXPECT(ask(PMIX_ALLOC_NEW, slots + 1) == PMIX_ERR_OUT_OF_RESOURCE);
  EXPECT(ask(PMIX_ALLOC_NEW, slots) == PMIX_SUCCESS);
  Pause("go");
  EXPECT(!Spawn({{{"true"}, slots - 1}}).starts_with("PMIX_"));
  EXPECT(ask(PMIX_ALLOC_RELEASE, 1) == PMIX_SUCCESS);
  const pmix_info_t line = Text(PMIX_LOG_STDERR, "logged\n");
  EXPECT(PMIx_Log(&line, 1, nullptr, 0) == PMIX_SUCCESS);
  std::promise<pmix_status_t> logged;
  const pmix_info_t later = Text(PMIX_LOG_STDERR, "and later\n");
  EXPECT(PMIx_Log_nb(&later, 1, nullptr, 0, Fulfil, &logged) == PMIX_SUCCESS);
  EXPECT(logged.get_future().get() == PMIX_SUCCESS);
  Pause("released");
}

}  // namespace probe
