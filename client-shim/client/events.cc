#include "client-shim/client/events.h"

#include <pmix.h>

#include <algorithm>

#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"

namespace muster::shim {
namespace {

// Each of the keys may have one process or an array of them.
std::vector<pmix_proc_t> ProcsUnder(const Directives& directives,
                                    std::initializer_list<const char*> keys) {
  std::vector<pmix_proc_t> procs;
  for (const char* key : keys) {
    const pmix_value_t* value = directives.Find(key);
    if (value == nullptr || value->data.ptr == nullptr) continue;
    if (value->type == PMIX_PROC) procs.push_back(*value->data.proc);
    if (value->type != PMIX_DATA_ARRAY || value->data.darray->type != PMIX_PROC) continue;
    const auto* first = static_cast<const pmix_proc_t*>(value->data.darray->array);
    procs.insert(procs.end(), first, first + value->data.darray->size);
  }
  return procs;
}

std::vector<pmix_proc_t> AffectedIn(const Directives& directives) {
  return ProcsUnder(directives, {PMIX_EVENT_AFFECTED_PROC, PMIX_EVENT_AFFECTED_PROCS});
}

// An empty list stands for all.
bool Overlap(std::span<const pmix_proc_t> some, std::span<const pmix_proc_t> others) {
  const auto same = [](const pmix_proc_t& a, const pmix_proc_t& b) {
    return NspaceView(a.nspace) == NspaceView(b.nspace) &&
           (a.rank == b.rank || a.rank == PMIX_RANK_WILDCARD || b.rank == PMIX_RANK_WILDCARD);
  };
  return some.empty() || others.empty() ||
         std::ranges::find_first_of(some, others, same) != some.end();
}

}  // namespace

// One event on its way. A handler may finish later, on any thread and even after PMIx_Finalize, so
// the chain owns itself.
class Events::Chain {
 public:
  Chain(Events& events, Event event, std::function<void()> done)
      : events_(events),
        life_(events.life_),
        event_(std::move(event)),
        done_(std::move(done)),
        info_(std::min<size_t>(event_.info_count, event_.packed_info.size())),
        source_(MakeProc(event_.nspace, event_.rank)) {
    Decoder in(event_.packed_info);
    Unpack(in, PMIX_INFO, info_.data(), info_.size());
    if (event_.source_ended) {
      PMIx_Info_load(&info_.emplace_back(), PMIX_EVENT_AFFECTED_PROC, &source_, PMIX_PROC);
      PMIx_Info_load(&info_.emplace_back(), PMIX_EXIT_CODE, &event_.exit_status, PMIX_INT);
    }
    own_infos_ = info_.size();
  }

  ~Chain() {
    Destruct(PMIX_INFO, info_.data(), info_.size());
    Destruct(PMIX_INFO, results_.data(), results_.size());
    if (done_) done_();
  }

  void Step() {
    const std::optional<Handler> handler = NextHandler();
    if (!handler) {
      delete this;
      return;
    }
    called_.push_back(handler->id);
    info_.resize(own_infos_);
    if (handler->return_object != nullptr) {
      PMIx_Info_load(&info_.emplace_back(), PMIX_EVENT_RETURN_OBJECT, handler->return_object,
                     PMIX_POINTER);
    }
    handler->function(handler->id, event_.code, &source_, info_.data(), info_.size(),
                      results_.data(), results_.size(), OnHandled, this);
  }

 private:
  // Looked up at each step, so that a handler is not called after it has been deregistered.
  std::optional<Handler> NextHandler() {
    if (complete_ || life_->over) return std::nullopt;
    const auto holds = [](const auto& items, auto item) {
      return std::find(items.begin(), items.end(), item) != items.end();
    };
    const bool to_defaults = !Directives(info_.data(), info_.size()).Flag(PMIX_EVENT_NON_DEFAULT);
    const std::vector<pmix_proc_t> affected = AffectedIn({info_.data(), info_.size()});
    const std::lock_guard lock(events_.mutex_);
    for (const Handler& handler : events_.handlers_) {
      const bool wants = handler.codes.empty() ? to_defaults : holds(handler.codes, event_.code);
      if (wants && !holds(called_, handler.id) && Overlap(handler.affected, affected) &&
          Overlap(handler.sources, {&source_, 1}))
        return handler;
    }
    constexpr size_t kMaxUnheard = 1024;
    if (called_.empty()) events_.unheard_.push_back(event_);
    if (events_.unheard_.size() > kMaxUnheard) events_.unheard_.pop_front();
    return std::nullopt;
  }

  static void OnHandled(pmix_status_t status, pmix_info_t* results, size_t count,
                        pmix_op_cbfunc_t release, void* release_data, void* self) {
    auto* chain = static_cast<Chain*>(self);
    chain->complete_ = status == PMIX_EVENT_ACTION_COMPLETE;
    for (const pmix_info_t& result : Directives(results, count).all()) {
      Copy(PMIX_INFO, &chain->results_.emplace_back(), &result);
    }
    if (release != nullptr) release(PMIX_SUCCESS, release_data);
    const std::shared_ptr<Life> life = chain->life_;
    const std::lock_guard lock(life->mutex);
    if (life->over) return delete chain;
    chain->events_.connection_.Post([chain] { chain->Step(); });
  }

  Events& events_;
  const std::shared_ptr<Life> life_;
  Event event_;
  std::function<void()> done_;
  std::vector<pmix_info_t> info_;
  pmix_proc_t source_;
  size_t own_infos_ = 0;
  std::vector<pmix_info_t> results_;
  std::vector<size_t> called_;
  bool complete_ = false;
};

void Events::Close() {
  const std::lock_guard lock(life_->mutex);
  life_->over = true;
}

Events::Tier Events::TierOf(size_t code_count, const Directives& directives) {
  if (directives.Flag(PMIX_EVENT_HDLR_FIRST)) return Tier::kFirst;
  if (directives.Flag(PMIX_EVENT_HDLR_LAST)) return Tier::kLast;
  if (code_count == 0) return Tier::kAllCodes;
  return code_count == 1 ? Tier::kOneCode : Tier::kSeveralCodes;
}

std::vector<Events::Handler>::iterator Events::PlaceFor(Tier tier, Pin pin,
                                                        const Directives& directives) {
  const auto place = [](const Handler& held) { return std::pair(held.tier, held.pin); };
  const auto begin = std::ranges::lower_bound(handlers_, std::pair(tier, pin), {}, place);
  const auto end = std::ranges::upper_bound(handlers_, std::pair(tier, pin), {}, place);
  const auto named = [&](std::string_view name) {
    return std::ranges::find(begin, end, name, &Handler::name);
  };
  if (const auto name = directives.String(PMIX_EVENT_HDLR_BEFORE)) return named(*name);
  if (const auto name = directives.String(PMIX_EVENT_HDLR_AFTER)) {
    return named(*name) == end ? end : named(*name) + 1;
  }
  // As in OpenPMIx, the latest comes first.
  return directives.Flag(PMIX_EVENT_HDLR_APPEND) ? end : begin;
}

int Events::Register(std::vector<pmix_status_t> codes, const Directives& directives,
                     pmix_notification_fn_t function) {
  const std::lock_guard lock(mutex_);
  const Tier tier = TierOf(codes.size(), directives);
  const bool taken = std::ranges::count(handlers_, tier, &Handler::tier) > 0;
  if (taken && (tier == Tier::kFirst || tier == Tier::kLast)) return PMIX_ERR_EVENT_REGISTRATION;
  const pmix_value_t* object = directives.Find(PMIX_EVENT_RETURN_OBJECT);
  const Pin pin = directives.Flag(PMIX_EVENT_HDLR_FIRST_IN_CATEGORY)  ? Pin::kFirst
                  : directives.Flag(PMIX_EVENT_HDLR_LAST_IN_CATEGORY) ? Pin::kLast
                                                                      : Pin::kNone;
  handlers_.insert(PlaceFor(tier, pin, directives),
                   {.id = ++last_id_,
                    .tier = tier,
                    .name = std::string(directives.String(PMIX_EVENT_HDLR_NAME).value_or("")),
                    .codes = std::move(codes),
                    .function = function,
                    .return_object = object == nullptr ? nullptr : object->data.ptr,
                    .pin = pin,
                    .affected = AffectedIn(directives),
                    .sources = ProcsUnder(directives, {PMIX_EVENT_CUSTOM_RANGE})});
  return static_cast<int>(last_id_);
}

pmix_status_t Events::Deregister(size_t id) {
  const std::lock_guard lock(mutex_);
  const size_t erased =
      std::erase_if(handlers_, [&](const Handler& held) { return held.id == id; });
  return erased == 0 ? PMIX_ERR_NOT_FOUND : PMIX_SUCCESS;
}

void Events::DeliverUnheard() {
  std::unique_lock lock(mutex_);
  std::deque<Event> unheard = std::exchange(unheard_, {});
  lock.unlock();
  for (Event& event : unheard) Deliver(std::move(event), nullptr);
}

void Events::Deliver(Event event, std::function<void()> done) {
  auto* chain = new Chain(*this, std::move(event), std::move(done));
  connection_.Post([chain] { chain->Step(); });
}

}  // namespace muster::shim
