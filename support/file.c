#include "support/file.h"

#include "support/status.h"
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static kf_status fail_with_errno(const char *action, const char *path) {
  kf_code code = errno == ENOENT ? KF_NOT_FOUND : errno == ENOMEM ? KF_OUT_OF_MEMORY : KF_INVALID_ARGUMENT;
  return kf_fail(code, "cannot %s %s: %s", action, path, strerror(errno));
}

static bool read_all(FILE *file, size_t limit, char **bytes, size_t *size) {
  for (size_t capacity = 1 << 16; *size <= limit; capacity *= 2) {
    char *grown = realloc(*bytes, capacity + 1);
    if (!grown) return false;
    *bytes = grown;
    *size += fread(grown + *size, 1, capacity - *size, file);
    grown[*size] = 0;
    if (*size < capacity && *size <= limit) return !ferror(file);
  }
  errno = EFBIG;
  return false;
}

kf_status kf_read_file(const char *path, size_t limit, char **bytes, size_t *size) {
  *bytes = NULL;
  *size = 0;
  FILE *file = fopen(path, "rbe");
  kf_status status = file && read_all(file, limit, bytes, size) ? KF_OK : fail_with_errno("read", path);
  if (file) fclose(file);
  if (status) {
    free(*bytes);
    *bytes = NULL;
  }
  return status;
}

kf_status kf_write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wbe");
  if (!file) return fail_with_errno("write", path);
  bool complete = !size || fwrite(bytes, size, 1, file) == 1;
  return fclose(file) == 0 && complete ? KF_OK : fail_with_errno("write", path);
}

kf_status kf_make_folder(const char *path, unsigned mode) {
  char prefix[PATH_MAX];
  size_t length = strlen(path);
  if (!length || length >= sizeof prefix)
    return kf_fail(KF_INVALID_ARGUMENT, "'%s' is no folder's name", path);
  for (size_t end = 1; end <= length; end++) {
    if (path[end] && path[end] != '/') continue;
    memcpy(prefix, path, end);
    prefix[end] = 0;
    if (mkdir(prefix, mode) != 0 && errno != EEXIST) return fail_with_errno("make the folder", prefix);
  }
  return KF_OK;
}
