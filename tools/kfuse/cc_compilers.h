/* Running clang and nvcc on a file of CUDA C++. The caller frees `image`. Both fail with KF_NOT_FOUND if the
 * compiler is missing, and with KF_INVALID_MODULE and its log if it refuses the source. */
#ifndef KFUSE_TOOLS_CC_COMPILERS_H
#define KFUSE_TOOLS_CC_COMPILERS_H

#include "cc.h"

KF_MUST_USE kf_status cc_run_clang(const char *path, const cc_options *options, void **image, size_t *size);
/* The image is PTX. */
KF_MUST_USE kf_status cc_run_nvcc(const char *path, const cc_options *options, void **image, size_t *size);

#endif
