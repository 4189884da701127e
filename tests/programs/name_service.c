// A module of NSS that knows the host "only-in-nss", at the test bed's head.

#include <arpa/inet.h>
#include <netdb.h>
#include <nss.h>
#include <string.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc's name for it.
enum nss_status _nss_tested_gethostbyname2_r(const char* name, int family, struct hostent* host,
                                             const char* buffer, size_t size, const int* error,
                                             int* host_error) {
  static struct in_addr address;
  static char* addresses[] = {(char*)&address, NULL};
  (void)buffer, (void)size, (void)error;
  *host_error = HOST_NOT_FOUND;
  if (family != AF_INET || strcmp(name, "only-in-nss") != 0) return NSS_STATUS_NOTFOUND;
  inet_aton("10.77.0.254", &address);
  *host = (struct hostent){"only-in-nss", addresses + 1, AF_INET, sizeof address, addresses};
  return NSS_STATUS_SUCCESS;
}
