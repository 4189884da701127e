// Objects as text, for a program's diagnostics. The caller frees each result.

#include <pmix.h>

#include <array>
#include <cstdio>
#include <string>

#include "client-shim/values/directives.h"
#include "client-shim/values/memory.h"

namespace muster::shim {
namespace {

std::string Describe(const pmix_proc_t& proc) {
  const std::string rank = proc.rank == PMIX_RANK_WILDCARD ? "*" : std::to_string(proc.rank);
  return std::string(NspaceView(proc.nspace)) + ":" + rank;
}

std::string Describe(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%g", number);
  return text.data();
}

// Empty for a struct that has no short form.
std::string ContentOf(const pmix_value_t& value) {
  const auto& data = value.data;
  switch (value.type) {
    case PMIX_BOOL: return data.flag ? "true" : "false";
    case PMIX_STRING: return std::string(View(data.string));
    case PMIX_FLOAT: return Describe(data.fval);
    case PMIX_DOUBLE: return Describe(data.dval);
    case PMIX_UINT64:
    case PMIX_SIZE: return std::to_string(data.uint64);
    case PMIX_BYTE_OBJECT: return std::to_string(data.bo.size) + " bytes";
    case PMIX_PROC: return data.proc == nullptr ? "" : Describe(*data.proc);
    case PMIX_DATA_ARRAY:
      if (data.darray == nullptr) return "";
      return std::to_string(data.darray->size) + " of " + PMIx_Data_type_string(data.darray->type);
    default: return NumberIn(value) ? std::to_string(*NumberIn(value)) : "";
  }
}

std::string Describe(const pmix_value_t& value) {
  return std::string(PMIx_Data_type_string(value.type)) + "(" + ContentOf(value) + ")";
}

}  // namespace

extern "C" {

char* PMIx_Proc_string(const pmix_proc_t* proc) { return CopyOut(Describe(*proc)); }

char* PMIx_Value_string(const pmix_value_t* value) { return CopyOut(Describe(*value)); }

char* PMIx_Info_string(const pmix_info_t* info) {
  return CopyOut(std::string(KeyView(info->key)) + " = " + Describe(info->value));
}

char* PMIx_App_string(const pmix_app_t* app) {
  return CopyOut(std::to_string(app->maxprocs) + " x " + std::string(View(app->cmd)));
}

char* PMIx_Info_directives_string(pmix_info_directives_t directives) {
  return CopyOut((directives & PMIX_INFO_REQD) != 0 ? "REQUIRED" : "OPTIONAL");
}

pmix_status_t PMIx_Data_print(char** output, char* prefix, void* source, pmix_data_type_t type) {
  pmix_value_t value;
  if (const pmix_status_t status = PMIx_Value_load(&value, source, type)) return status;
  *output = CopyOut(std::string(View(prefix)) + Describe(value));
  PMIx_Value_destruct(&value);
  return PMIX_SUCCESS;
}

}  // extern "C"
}  // namespace muster::shim
