/* CUDA C++ at run time. */
#include "harness.h"

#include <sys/stat.h>

static kf_status compile(kf_source source, kf_module **module, kf_kernel **kernels) {
  kf_status status = kf_module_compile(f.device, &source, module, kernels);
  if (kf_status_code(status) == KF_NOT_FOUND) {
    kf_status_free(status);
    skip();
  }
  return status;
}

/* Runs the text's kernel `affine` from x to o. */
static void run_affine_of(const char *text, const char *const *options) {
  kf_module *module;
  kf_kernel *compiled;
  OK(compile((kf_source){.text = text, .options = options, .instances = (const char *[]){"affine", NULL}},
             &module, &compiled));
  OK(KF_LAUNCH(f.queue, compiled, RANGE, f.x, f.o, (int)N));
}

TEST(source_compiles_with_options_headers_and_instances) {
  char folder[512], header[600];
  snprintf(folder, sizeof folder, "%s/it's here", new_folder());
  snprintf(header, sizeof header, "%s/math.h", folder); /* not to be hidden by the standard one */
  assert_int_equal(mkdir(folder, 0700), 0);
  FILE *file = fopen(header, "w");
  assert_non_null(file);
  fputs("#define ID (blockIdx.x * blockDim.x + threadIdx.x)\n", file);
  fclose(file);

  kf_source source = {
      .text = "\xEF\xBB\xBF#include <math.h>\r\n"
              "template <int K> __global__ void times(const unsigned *in, unsigned *out, int n) {\r\n"
              "  if (ID < n) out[ID] = in[ID] * K + OFFSET;\r\n"
              "}\r\n",
      .options = (const char *[]){"-DOFFSET=1", NULL},
      .include_paths = (const char *[]){folder, NULL},
      .instances = (const char *[]){"times<1 + 2>", "times<5>", NULL}};
  kf_module *module;
  kf_kernel *kernels[2];
  OK(compile(source, &module, kernels));
  assert_contains(kf_kernel_layout(kernels[0])->name, "times<3>");
  OK(kf_fusion_start(f.queue));
  OK(KF_LAUNCH(f.queue, kernels[0], RANGE, f.x, f.t, (int)N));
  OK(KF_LAUNCH(f.queue, kernels[1], RANGE, f.t, f.o, (int)N));
  OK(kf_fusion_complete(f.queue, 0));
  assert_launches(f.queue, 2, 1);
  assert_affine(f.o, 15, 6);
}

TEST(source_may_include_standard_headers) {
  static const char text[] =
      "#include <cassert>\n#include <cfloat>\n#include <climits>\n#include <cmath>\n#include <cstddef>\n"
      "#include <cstdint>\n#include <cstdio>\n#include <cstdlib>\n#include <cstring>\n#include <limits>\n"
      "#include <math.h>\n#include <type_traits>\n"
      "template <class T> __device__ constexpr bool are_limits(T least, T most, T epsilon) {\n"
      "  using of = std::numeric_limits<T>;\n"
      "  return least == of::min() && most == of::max() && epsilon == of::epsilon();\n"
      "}\n"
      "static_assert(are_limits(FLT_MIN, FLT_MAX, FLT_EPSILON) && are_limits(DBL_MIN, DBL_MAX, "
      "DBL_EPSILON));\n"
      "static_assert(std::is_same<uint32_t, unsigned>::value && CHAR_BIT == 8);\n"
      "__global__ void affine(const uint32_t *in, std::uint32_t *out, int n) {\n"
      "  std::size_t i = blockIdx.x * blockDim.x + threadIdx.x;\n"
      "  if (i < n) out[i] = in[i] * int(M_PI) + int(std::sqrt(4.f));\n"
      "}\n";
  run_affine_of(text, NULL);
  assert_affine(f.o, 3, 2);
}

TEST(cmath_is_whole_and_unambiguous) {
  static const char text[] =
      "#include <cfloat>\n#include <cmath>\n#include <cstdlib>\n#include <limits>\n#include <math.h>\n"
      "#include <type_traits>\nusing namespace std;\n"
      "static_assert(is_same<decltype(fmod(1.f, 2.f)), float>::value && is_same<decltype(fmax(1.f, 2.)), "
      "double>::value);\n"
      "static_assert(INFINITY > FLT_MAX && HUGE_VAL > DBL_MAX && M_PI_2 == M_PI / 2 && FLT_MANT_DIG == 24);\n"
      "__global__ void affine(const unsigned *in, unsigned *out, int n) {\n"
      "  int i = blockIdx.x * blockDim.x + threadIdx.x, nine = n > 0 ? 9 : 0;\n"
      "  float whole, part = std::modf(nine / 4.f, &whole);\n"
      "  bool known = fpclassify(FLT_TRUE_MIN * nine) == FP_SUBNORMAL && isnan(NAN) && isless(part, 1) && "
      "!signbit(nine);\n"
      "  double seven = std::fma(sqrt(nine), whole, known), five = std::fmod(14.f, nine) + std::erf(0.f) * "
      "abs(n);\n"
      "  if (i < n) out[i] = in[i] * unsigned(seven) + unsigned(five);\n"
      "}\n";
  run_affine_of(text, NULL);
  assert_affine(f.o, 7, 5);
}

TEST(source_is_contracted_unless_its_options_forbid_it) {
  /* 4097 squared is 1 more than the nearest float. */
  static const char text[] = "__global__ void affine(const unsigned *in, unsigned *out, int n) {\n"
                             "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "  float x = n > 0 ? 4097 : 0;\n"
                             "  asm(\"mul.f32 %0, %0, %0; sub.f32 %0, %0, 16785408.0;\" : \"+f\"(x));\n"
                             "  if (i < n) out[i] = in[i] + unsigned(x);\n"
                             "}\n";
  static const char *const options[][3] = {{"-DX=-O0"}, {"--fmad=false"}, {"-Xptxas", "-O0"}};
  for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
    run_affine_of(text, options[i]);
    assert_affine(f.o, 1, i == 0);
  }
}

TEST(a_source_that_does_not_compile_gives_the_log) {
  kf_module *module;
  FAILS(compile((kf_source){.text = "\nint x = missing;", .name = "mine.cu"}, &module, NULL),
        KF_INVALID_MODULE, "mine.cu(2)");
  assert_null(module);
  FAILS(compile((kf_source){.text = "", .options = (const char *[]){"--wrong", NULL}}, &module, NULL),
        KF_INVALID_MODULE, "--wrong");
}

TEST(blocks_of_a_cooperative_launch_meet_at_a_grid_barrier) {
  static const char text[] =
      "#include <cooperative_groups.h>\n"
      "__global__ void reverse_twice(const unsigned *in, unsigned *t, unsigned *out, int n) {\n"
      "  auto grid = cooperative_groups::this_grid();\n"
      "  int i = grid.thread_rank();\n"
      "  if (i < n) t[n - 1 - i] = in[i] * 3 + 1;\n"
      "  grid.sync();\n"
      "  if (i < n) out[n - 1 - i] = t[i];\n"
      "}\n";
  kf_module *module;
  kf_kernel *reverse_twice;
  OK(compile((kf_source){.text = text, .instances = (const char *[]){"reverse_twice", NULL}}, &module,
             &reverse_twice));
  kf_range range = RANGE;
  range.cooperative = true;
  OK(KF_LAUNCH(f.queue, reverse_twice, range, f.x, f.t, f.o, (int)N));
  assert_affine(f.o, 3, 1);
}
