// Lists of strings that end in a null pointer. PMIx 5 exports what the headers that we build
// against define inline, so these only forward.

#include <pmix.h>

extern "C" {

int PMIx_Argv_count(char** argv) { return pmix_argv_count(argv); }

pmix_status_t PMIx_Argv_append_nosize(char*** argv, const char* text) {
  return pmix_argv_append_nosize(argv, text);
}

pmix_status_t PMIx_Argv_prepend_nosize(char*** argv, const char* text) {
  return pmix_argv_prepend_nosize(argv, text);
}

pmix_status_t PMIx_Argv_append_unique_nosize(char*** argv, const char* text) {
  return pmix_argv_append_unique_nosize(argv, text);
}

void PMIx_Argv_free(char** argv) { pmix_argv_free(argv); }

char** PMIx_Argv_split_inter(const char* text, int delimiter, bool include_empty) {
  return pmix_argv_split_inter(text, delimiter, include_empty);
}

char** PMIx_Argv_split_with_empty(const char* text, int delimiter) {
  return pmix_argv_split_with_empty(text, delimiter);
}

char** PMIx_Argv_split(const char* text, int delimiter) { return pmix_argv_split(text, delimiter); }

char* PMIx_Argv_join(char** argv, int delimiter) { return pmix_argv_join(argv, delimiter); }

char** PMIx_Argv_copy(char** argv) { return pmix_argv_copy(argv); }

pmix_status_t PMIx_Setenv(const char* name, const char* value, bool overwrite, char*** env) {
  return pmix_setenv(name, value, overwrite, env);
}

}  // extern "C"
