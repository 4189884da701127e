// Loading and comparing keys, namespaces and process ids.

#include <pmix.h>

#include <string>

#include "client-shim/values/memory.h"

namespace muster::shim {

extern "C" {

void PMIx_Load_key(pmix_key_t key, const char* text) {
  LoadText(key, PMIX_MAX_KEYLEN, KeyView(text));
}

bool PMIx_Check_key(const char* a, const char* b) { return KeyView(a) == KeyView(b); }

bool PMIx_Check_reserved_key(const char* key) { return KeyView(key).starts_with("pmix"); }

void PMIx_Load_nspace(pmix_nspace_t nspace, const char* text) {
  LoadText(nspace, PMIX_MAX_NSLEN, NspaceView(text));
}

bool PMIx_Nspace_invalid(const char* nspace) { return NspaceView(nspace).empty(); }

// An empty namespace is a wildcard.
bool PMIx_Check_nspace(const char* a, const char* b) {
  return PMIx_Nspace_invalid(a) || PMIx_Nspace_invalid(b) || NspaceView(a) == NspaceView(b);
}

bool PMIx_Check_rank(pmix_rank_t a, pmix_rank_t b) {
  return a == b || a == PMIX_RANK_WILDCARD || b == PMIX_RANK_WILDCARD;
}

void PMIx_Load_procid(pmix_proc_t* proc, const char* nspace, pmix_rank_t rank) {
  *proc = MakeProc(NspaceView(nspace), rank);
}

void PMIx_Proc_load(pmix_proc_t* proc, const char* nspace, pmix_rank_t rank) {
  PMIx_Load_procid(proc, nspace, rank);
}

void PMIx_Xfer_procid(pmix_proc_t* target, const pmix_proc_t* source) { *target = *source; }

bool PMIx_Check_procid(const pmix_proc_t* a, const pmix_proc_t* b) {
  return PMIx_Check_nspace(a->nspace, b->nspace) && PMIx_Check_rank(a->rank, b->rank);
}

bool PMIx_Procid_invalid(const pmix_proc_t* proc) {
  return PMIx_Nspace_invalid(proc->nspace) || proc->rank == PMIX_RANK_INVALID;
}

// Leaves `target` empty if the two do not fit.
void PMIx_Multicluster_nspace_construct(pmix_nspace_t target, const pmix_nspace_t cluster,
                                        const pmix_nspace_t nspace) {
  const std::string joined =
      std::string(NspaceView(cluster)).append(":").append(NspaceView(nspace));
  LoadText(target, PMIX_MAX_NSLEN, joined.size() <= PMIX_MAX_NSLEN ? joined : std::string_view());
}

void PMIx_Multicluster_nspace_parse(const pmix_nspace_t joined, pmix_nspace_t cluster,
                                    pmix_nspace_t nspace) {
  const std::string_view text = NspaceView(joined);
  const size_t colon = text.find(':');
  LoadText(cluster, PMIX_MAX_NSLEN, text.substr(0, colon));
  LoadText(nspace, PMIX_MAX_NSLEN, colon == std::string_view::npos ? "" : text.substr(colon + 1));
}

}  // extern "C"
}  // namespace muster::shim
