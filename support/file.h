#ifndef KFUSE_SUPPORT_FILE_H
#define KFUSE_SUPPORT_FILE_H

#include <kfuse/status.h>
#include <stddef.h>

/* Reads a whole file or pipe of at most `limit` bytes. The caller frees `bytes`, which a 0 byte follows. */
KF_MUST_USE kf_status kf_read_file(const char *path, size_t limit, char **bytes, size_t *size);
KF_MUST_USE kf_status kf_write_file(const char *path, const void *bytes, size_t size);
/* Makes a folder and its missing parents. */
KF_MUST_USE kf_status kf_make_folder(const char *path, unsigned mode);

#endif
