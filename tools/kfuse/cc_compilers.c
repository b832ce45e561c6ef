/* A compiler's files are all in memory, and it knows them by their descriptors.
 *
 * nvcc hands its arguments to a shell, and splits them at commas. So no text of the user's is among them: the
 * source is included from the standard input, and the rest reaches the preprocessor in a response file. */
#include "cc_compilers.h"

#include "support/file.h"
#include "support/status.h"
#include "support/toolkit.h"
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

static const char prelude[] = {
#include "cc_prelude.inc"
};

/* Loops stay rolled and scalar, which is how analysis reads them best. -fno-unroll-loops would also forbid
 * the JIT to unroll them later. The warnings are errors in clang alone. */
// clang-format off
static const char *const clang_flags[] = {
    "-x", "cuda", "--cuda-device-only", "-Wno-unknown-cuda-version", "-include", "/dev/stdin",
    "-Wno-c++11-narrowing", "-Wno-register", "-Wno-reserved-user-defined-literal",
    "-emit-llvm", "-o", "-", "-O2", "-fno-vectorize", "-fno-slp-vectorize",
    "-mllvm", "-unroll-threshold=1", "-mllvm", "-unroll-runtime=false",
    "-mllvm", "-unroll-allow-partial=false", "-mllvm", "-unroll-allow-peeling=false"};
// clang-format on

enum { INPUT, OUTPUT, LOG, RESPONSE, STREAMS };
enum { OTHER_ARGUMENTS = 20 };

typedef struct invocation {
  const char *name;
  const char *places[2]; /* where the compiler may be */
  const char **arguments;
  int files[STREAMS];
} invocation;

static kf_status system_error(const char *what) {
  return kf_fail(KF_INTERNAL, "%s: %s", what, strerror(errno));
}

static void close_files(invocation *it) {
  for (int i = 0; i < STREAMS; i++)
    if (it->files[i] >= 0) close(it->files[i]);
}

static kf_status open_files(invocation *it) {
  kf_status status = KF_OK;
  for (int i = 0; i < STREAMS; i++)
    if ((it->files[i] = memfd_create("kfuse-cc", MFD_CLOEXEC)) < 0)
      kf_keep_first(&status, system_error("cannot make a temporary file"));
  return status;
}

static kf_status read_all(int file, char **bytes, size_t *size) {
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", file);
  return kf_read_file(path, INT32_MAX, bytes, size);
}

static kf_status start(const invocation *it, pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < STREAMS; i++) posix_spawn_file_actions_adddup2(&actions, it->files[i], i);
  int error = ENOENT;
  for (size_t i = 0; i < KF_COUNT(it->places) && error == ENOENT; i++) {
    it->arguments[0] = it->places[i];
    error = posix_spawnp(child, it->arguments[0], &actions, NULL, (char *const *)it->arguments, environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  return error ? kf_fail(KF_NOT_FOUND, "cannot run %s: %s", it->arguments[0], strerror(error)) : KF_OK;
}

static kf_status run(const invocation *it, bool is_written, void **image, size_t *size) {
  if (!is_written || lseek(it->files[INPUT], 0, SEEK_SET))
    return system_error("cannot write a temporary file");
  pid_t child;
  KF_TRY(start(it, &child));
  int outcome;
  while (waitpid(child, &outcome, 0) < 0)
    if (errno != EINTR) return system_error("cannot wait for the compiler");
  char *log = NULL;
  size_t log_size;
  KF_TRY(read_all(it->files[LOG], &log, &log_size));
  kf_status status = outcome ? kf_fail(KF_INVALID_MODULE, "%s failed:\n%s", it->name, log)
                             : read_all(it->files[OUTPUT], (char **)image, size);
  if (!status) fputs(log, stderr);
  free(log);
  return status;
}

/* Other macros are defined only after the headers that a compiler includes by itself, which use names such as
 * N. */
static bool configures_headers(const char *macro) {
  return *macro == '_' || strncmp(macro, "CUDA", 4) == 0 || strncmp(macro, "NDEBUG", 6) == 0;
}

static bool write_macros(int file, const cc_options *options) {
  bool written = true;
  for (size_t i = 0; i < options->macro_count && written; i++) {
    const char *macro = options->macros[i], *equals = strchrnul(macro, '='),
               *value = *equals ? equals + 1 : "1";
    if (!configures_headers(macro))
      written = dprintf(file, "#define %.*s %s\n\n", (int)(equals - macro), macro, value) > 0;
  }
  return written;
}

kf_status cc_run_clang(const char *path, const cc_options *options, void **image, size_t *size) {
  const char *chosen = getenv("KFUSE_CLANG"), *toolkit = kf_cuda_toolkit();
  size_t most = KF_COUNT(clang_flags) + 2 * (options->folder_count + options->macro_count) + OTHER_ARGUMENTS;
  invocation it = {.name = "clang",
                   .places = {chosen ? chosen : KFUSE_BUILD_CLANG, chosen ? chosen : "clang-22"},
                   .arguments = (const char **)calloc(most, sizeof *it.arguments)};
  if (!it.arguments) return kf_out_of_memory();
  const char **next = it.arguments + 1;
  for (size_t i = 0; i < KF_COUNT(clang_flags); i++) *next++ = clang_flags[i];
  *next++ = options->text ? "-S" : "-c";

  char architecture[32], root[KF_LONGEST_PATH + 32], headers[KF_LONGEST_PATH + 32], source[KF_LONGEST_PATH];
  snprintf(architecture, sizeof architecture, "--cuda-gpu-arch=sm_%u", options->compute_capability);
  *next++ = architecture;
  if (toolkit) {
    snprintf(root, sizeof root, "--cuda-path=%s", toolkit);
    snprintf(headers, sizeof headers, "-isystem%s/include/cccl", toolkit);
    *next++ = root, *next++ = headers;
  } else {
    *next++ = "-nocudainc", *next++ = "-nocudalib", *next++ = "--cuda-feature=+ptx88";
  }
  if (options->fast_math) {
    *next++ = "-fgpu-flush-denormals-to-zero", *next++ = "-fgpu-approx-transcendentals",
    *next++ = "-fapprox-func";
  } else {
    *next++ = "-mllvm", *next++ = "-nvvm-reflect-add=__CUDA_PREC_SQRT=1";
  }
  if (options->standard) *next++ = "--std", *next++ = options->standard;
  for (size_t i = 0; i < options->folder_count; i++) *next++ = "-I", *next++ = options->folders[i];
  for (size_t i = 0; i < options->macro_count; i++)
    if (configures_headers(options->macros[i])) *next++ = "-D", *next++ = options->macros[i];
  /* So that a name that starts with - or @ is still a file. */
  snprintf(source, sizeof source, "%s%s", strchr("-@", *path) ? "./" : "", path);
  *next = source;

  kf_status status = open_files(&it);
  if (!status) {
    int input = it.files[INPUT];
    status = run(&it, write(input, prelude, sizeof prelude) == sizeof prelude && write_macros(input, options),
                 image, size);
  }
  close_files(&it);
  free((void *)it.arguments);
  return kf_status_code(status) == KF_NOT_FOUND ? kf_annotate(status, "install clang 22 or set KFUSE_CLANG")
                                                : status;
}

/* In a response file, a backslash makes any character plain. */
static bool write_response(int file, const char *flag, const char *value) {
  bool written = dprintf(file, "%s", flag) > 0;
  for (; *value && written; value++) written = dprintf(file, "\\%c", *value) > 0;
  return written && dprintf(file, "\n") > 0;
}

static bool write_nvcc_input(const invocation *it, const char *path, const cc_options *options) {
  bool written =
      write_macros(it->files[INPUT], options) && dprintf(it->files[INPUT], "#include \"%s\"\n", path) > 0;
  for (size_t i = 0; i < options->folder_count && written; i++)
    if (*options->folders[i]) written = write_response(it->files[RESPONSE], "-I", options->folders[i]);
  for (size_t i = 0; i < options->macro_count && written; i++)
    if (configures_headers(options->macros[i]))
      written = write_response(it->files[RESPONSE], "-D", options->macros[i]);
  return written;
}

kf_status cc_run_nvcc(const char *path, const cc_options *options, void **image, size_t *size) {
  const char *toolkit = kf_cuda_toolkit();
  if (!toolkit) return kf_fail(KF_NOT_FOUND, "there is no CUDA toolkit");
  char folder[KF_LONGEST_PATH] = "", source[2 * KF_LONGEST_PATH];
  if (*path != '/' && !getcwd(folder, sizeof folder)) return system_error("cannot name the working folder");
  snprintf(source, sizeof source, "%s%s%s", folder, *folder ? "/" : "", path);
  if (strpbrk(source, "\"\r\n"))
    return kf_fail(KF_UNSUPPORTED, "nvcc cannot take a path with a double quote or a line break");
  char nvcc[KF_LONGEST_PATH + 32], architecture[32];
  snprintf(nvcc, sizeof nvcc, "%s/bin/nvcc", toolkit);
  snprintf(architecture, sizeof architecture, "-arch=compute_%u", options->compute_capability);
  const char *arguments[OTHER_ARGUMENTS] = {
      NULL, "-ptx", architecture, "-Xcompiler=@/dev/fd/3", "-x", "cu", "/dev/stdin", "-o", "/dev/stdout"};
  const char **next = arguments + 1;
  while (*next) next++;
  if (options->fast_math) *next++ = "--use_fast_math";
  if (options->standard) *next++ = "--std", *next++ = options->standard; /* which nvcc looks up in a list */
  invocation it = {.name = "nvcc", .places = {nvcc, "nvcc"}, .arguments = arguments};
  kf_status status = open_files(&it);
  if (!status) status = run(&it, write_nvcc_input(&it, source, options), image, size);
  close_files(&it);
  return status;
}
