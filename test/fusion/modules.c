/* Devices, modules, kernel layouts and the checks on a launch. */
#include "harness.h"

TEST(the_device_is_listed_and_described) {
  kf_device_info infos[64];
  size_t count, found = 0;
  OK(kf_device_list(infos, 64, &count));
  const kf_device_info *info = kf_device_get_info(f.device);
  for (size_t i = 0; i < count; i++) found += strcmp(infos[i].name, info->name) == 0;
  assert_int_equal(found, 1);
  assert_string_equal(info->target, on_cuda() ? "nvptx" : "host");
  assert_true(info->compute_capability >= 75 && info->processors && info->memory_bytes);

  kf_device *other;
  FAILS(kf_device_open("host:7", &other), KF_NOT_FOUND, "the number of host devices is 1");
  FAILS(kf_device_open("../host", &other), KF_INVALID_ARGUMENT, "named like");
  FAILS(kf_device_open("opencl", &other), KF_NOT_FOUND, "kfuse-plugin-opencl.so");
  setenv("KFUSE_DEVICE", "host", 1);
  OK(kf_device_open(NULL, &other));
  assert_string_equal(kf_device_get_info(other)->name, "host:0");
  kf_queue *foreign;
  OK(kf_queue_create(other, 0, &foreign));
  FAILS(try_affine(foreign, f.x, f.o, 1), KF_INVALID_ARGUMENT, "different devices");
  OK(kf_device_close(other));
}

TEST(a_mismatched_plugin_is_refused) {
  kf_device *device;
  setenv("KFUSE_PLUGIN_PATH", data_path(""), 1);
  FAILS(kf_device_open("old", &device), KF_UNSUPPORTED, "interface version 0");
  FAILS(kf_device_open("empty", &device), KF_UNSUPPORTED, "incomplete at 'count'");
  unsetenv("KFUSE_PLUGIN_PATH");
}

static kf_status load_text(const char *text) {
  kf_module *module;
  return kf_module_load(f.device, text, strlen(text), &module);
}

TEST(bad_modules_are_refused_with_the_cause) {
  kf_module *module;
  FAILS(load_text(""), KF_INVALID_MODULE, "empty");
  FAILS(load_text("BC\xC0\xDE truncated"), KF_INVALID_MODULE, "");
  FAILS(load_text("target triple = \"nvptx64-nvidia-cuda\"\ndefine void @f( {"), KF_INVALID_MODULE, "2:");
  FAILS(load_text("target triple = \"x86_64-linux-gnu\""), KF_INVALID_MODULE, "x86_64");
  FAILS(kf_module_load_file(f.device, "/no/such.bc", &module), KF_NOT_FOUND, "/no/such.bc");
  assert_null(module);
}

TEST(kernels_are_found_by_their_cpp_names) {
  kf_kernel *found;
  assert_ptr_equal(kernel("shapes::set<float>"), kernel("set<float>(float *, float)"));
  assert_ptr_not_equal(kernel("set<float>"), kernel("set<int>"));
  assert_ptr_equal(kernel("unique"), kernel(kf_kernel_layout(kernel("shapes::unique"))->symbol));
  FAILS(kf_module_kernel(f.module, "set", &found), KF_INVALID_ARGUMENT, "shapes::set<int>");
  FAILS(kf_module_kernel(f.module, "affin", &found), KF_NOT_FOUND, "affine_view");
  FAILS(kf_module_kernel(f.module, "float", &found), KF_NOT_FOUND, "'float'");
  OK(KF_LAUNCH(f.queue, kernel("set<int>"), kf_range_1d(1, 1), f.o, 42));
  assert_int_equal(download(f.o)[0], 42);
}

TEST(a_layout_has_the_bindings_and_constants) {
  const kf_layout *layout = kf_kernel_layout(kernel("affine"));
  assert_int_equal(layout->parameter_count, 4);
  assert_int_equal(layout->parameter_bytes, 24);
  const kf_slot *slots = layout->parameters;
  assert_true(slots[0].kind == KF_VALUE_POINTER && slots[0].read && !slots[0].written);
  assert_true(slots[1].kind == KF_VALUE_POINTER && !slots[1].read && slots[1].written);
  assert_true(slots[3].kind == KF_VALUE_INTEGER && slots[3].offset == 20 && slots[3].size == 4);

  layout = kf_kernel_layout(kernel("affine_view"));
  assert_true(layout->parameter_count == 1 && layout->parameters[0].kind == KF_VALUE_BYTES);
  assert_int_equal(layout->field_count, 5);
  assert_true(layout->fields[3].offset == 24 && layout->fields[3].written);
  assert_non_null(kf_module_layout(f.module, kf_module_kernel_count(f.module) - 1));
  assert_null(kf_module_layout(f.module, kf_module_kernel_count(f.module)));
}

TEST(arguments_are_copied_in_every_form) {
  struct {
    uint32_t *in, *out, k;
    int n;
  } block = {f.x, f.t, 3, N};
  OK(kf_fusion_start(f.queue));
  OK(kf_launch_packed(f.queue, kernel("affine"), RANGE, &block, sizeof block));
  block.in = f.t, block.out = f.o, block.k = 5;
  OK(kf_launch_pointers(f.queue, kernel("affine"), RANGE,
                        (void *[]){&block.in, &block.out, &block.k, &block.n}));
  memset(&block, 0, sizeof block);
  OK(kf_fusion_complete(f.queue, 0));
  assert_launches(f.queue, 2, 1);
  assert_affine(f.o, 15, 6);
}

static kf_status launch_shaped(kf_range range) {
  return KF_LAUNCH(f.queue, kernel("affine"), range, f.x, f.u, 3U, N);
}

TEST(a_bad_launch_is_refused_and_the_region_goes_on) {
  kf_kernel *found = kernel("affine");
  OK(kf_fusion_start(f.queue));
  affine(f.queue, f.x, f.t, 3);
  FAILS(KF_LAUNCH(f.queue, found, RANGE, f.x, f.u, 3U), KF_INVALID_ARGUMENT, "takes 4 arguments, but got 3");
  FAILS(KF_LAUNCH(f.queue, found, RANGE, f.x, f.u, 3U, (size_t)N), KF_INVALID_ARGUMENT,
        "affine: argument 3 is an integer of 8 bytes, but the kernel takes an integer of 4");
  FAILS(KF_LAUNCH(f.queue, found, RANGE, f.x, f.u, 3.0F, N), KF_INVALID_ARGUMENT, "argument 2 is a float");
  FAILS(KF_LAUNCH(f.queue, found, RANGE, (size_t)N, f.u, 3U, N), KF_INVALID_ARGUMENT, "takes a pointer");
  FAILS(kf_launch_packed(f.queue, found, RANGE, "short", 5), KF_INVALID_ARGUMENT, "24 bytes");
  FAILS(kf_launch_pointers(f.queue, found, RANGE, (void *[4]){0}), KF_INVALID_ARGUMENT, "no value");
  FAILS(kf_launch(f.queue, NULL, RANGE, NULL, 0), KF_INVALID_ARGUMENT, "kernel is NULL");
  FAILS(launch_shaped(kf_range_1d(N, 2048)), KF_INVALID_ARGUMENT, "1 to 1024 threads");
  FAILS(launch_shaped((kf_range){.grid = {1}, .block = {32}}), KF_INVALID_ARGUMENT, "32 x 0 x 0");
  FAILS(launch_shaped((kf_range){.grid = {1, 1, 1}, .block = {1 << 16, 1 << 16, 1}}), KF_INVALID_ARGUMENT,
        "block");
  FAILS(launch_shaped((kf_range){.grid = {1, 70000, 1}, .block = {1, 1, 1}}), KF_INVALID_ARGUMENT, "grid");
  FAILS(launch_shaped(kf_range_1d(UINT64_MAX, 1)), KF_INVALID_ARGUMENT, "grid");
  FAILS(launch_shaped((kf_range){.grid = {1, 1, 1}, .block = {1, 1, 1}, .shared = 1 << 20}),
        KF_INVALID_ARGUMENT, "shared memory");
  FAILS(launch_shaped((kf_range){.grid = {3, 1, 1}, .block = {1, 1, 1}, .cluster = {2, 1, 1}}),
        KF_INVALID_ARGUMENT, "cluster");
  FAILS(kf_launch(f.queue, kernel("bounded"), RANGE, NULL, 0), KF_INVALID_ARGUMENT, "1 to 128 threads");
  affine(f.queue, f.t, f.o, 5);
  OK(kf_fusion_complete(f.queue, 0));
  assert_launches(f.queue, 2, 1);
  assert_affine(f.o, 15, 6);
  assert_affine(f.u, 0, 0);
}

TEST(a_kernel_may_have_no_parameters) {
  OK(kf_launch(f.queue, kernel("bounded"), kf_range_1d(1, 1), NULL, 0));
  OK(kf_queue_wait(f.queue));
  assert_launches(f.queue, 1, 1);
}

TEST(a_launch_may_take_all_shared_memory) {
  kf_range range = kf_range_1d(BLOCK, BLOCK);
  range.shared = kf_device_get_info(f.device)->shared_per_block;
  int offset = (int)range.shared / 4 - BLOCK;
  OK(kf_fusion_start(f.queue));
  OK(KF_LAUNCH(f.queue, kernel("reverse_through_shared"), range, f.x, f.t, offset));
  OK(KF_LAUNCH(f.queue, kernel("reverse_through_shared"), range, f.t, f.o, offset));
  OK(kf_fusion_complete(f.queue, 0));
  const uint32_t *words = download(f.o);
  for (int i = 0; i < BLOCK; i++) assert_int_equal(words[i], input(i));
}

TEST(fused_kernels_share_the_modules_variables) {
  void *bias, *last_seen;
  size_t size;
  OK(kf_module_variable(f.module, "bias", &bias, &size));
  OK(kf_module_variable(f.module, "last_seen", &last_seen, NULL));
  assert_int_equal(size, 4);
  for (uint32_t wanted = 7; wanted <= 8; wanted++) {
    uint32_t seen = 0;
    if (wanted != 7) OK(kf_upload(f.queue, bias, &wanted, sizeof wanted));
    OK(kf_fusion_start(f.queue));
    affine(f.queue, f.x, f.t, wanted);
    OK(KF_LAUNCH(f.queue, kernel("add_bias"), RANGE, f.t, f.o, N));
    OK(kf_fusion_complete(f.queue, KF_FUSION_REQUIRE));
    OK(kf_download(f.queue, &seen, last_seen, sizeof seen));
    assert_affine(f.o, wanted, 1 + wanted);
    assert_int_equal(seen, input(N - 1) * wanted + 1);
  }
  FAILS(kf_module_variable(f.module, "missing", &bias, NULL), KF_NOT_FOUND, "'missing'");
}

TEST(an_over_aligned_struct_lies_where_the_device_has_it) {
  typedef struct factors {
    uint32_t k[16];
  } factors;
  kf_kernel *aligned = kernel("affine_aligned");
  const kf_layout *layout = kf_kernel_layout(aligned);
  factors by = {.k = {[2] = 3, [13] = 1}};
  int n = N;
  OK(KF_LAUNCH(f.queue, aligned, RANGE, f.x, by, f.t, n));
  assert_affine(f.t, 3, 1);

  unsigned char block[256];
  const void *values[] = {(const void *)&f.t, &by, (const void *)&f.u, &n};
  for (uint32_t i = 0; i < layout->parameter_count; i++)
    memcpy(block + layout->parameters[i].offset, values[i], layout->parameters[i].size);
  OK(kf_fusion_start(f.queue));
  OK(kf_launch_packed(f.queue, aligned, RANGE, block, layout->parameter_bytes));
  OK(KF_LAUNCH(f.queue, aligned, RANGE, f.u, by, f.o, n));
  OK(kf_fusion_complete(f.queue, 0));
  assert_affine(f.o, 27, 13);
  assert_launches(f.queue, 3, 2);
}

/* The first kernel is unknown to the reader, so only a GPU runs it, and later versions of PTX forbid it. */
TEST(a_kernel_that_stays_text_keeps_its_version_and_shares_the_variables) {
  static const char text[] = ".version 6.0\n.target sm_60\n.address_size 64\n.global .u32 counter = 5;\n"
                             ".visible .entry old() { .reg .b32 %r; ld.global.u32 %r, [counter]; "
                             "shfl.idx.b32 %r, %r, 0, 31; "
                             "mul.lo.u32 %r, %r, 3; st.global.u32 [counter], %r; ret; }\n"
                             ".visible .entry lifted() { red.global.add.u32 [counter], 1; ret; }\n";
  kf_module *module;
  kf_kernel *old, *lifted;
  void *counter;
  uint32_t value;
  OK(kf_module_load(f.device, text, strlen(text), &module));
  OK(kf_module_kernel(module, "old", &old));
  OK(kf_module_kernel(module, "lifted", &lifted));
  OK(kf_module_variable(module, "counter", &counter, NULL));
  bool has_gpu = on_cuda() && !strstr(kf_device_get_info(f.device)->model, "Stand-in");
  kf_kernel *order[] = {lifted, has_gpu ? old : lifted, lifted};
  for (size_t i = 0; i < 3; i++) OK(kf_launch(f.queue, order[i], kf_range_1d(1, 1), NULL, 0));
  OK(kf_download(f.queue, &value, counter, sizeof value));
  OK(kf_queue_wait(f.queue));
  assert_int_equal(value, has_gpu ? 19 : 8);
}

TEST(the_low_bits_of_a_float_are_stored_as_they_are) {
  OK(KF_LAUNCH(f.queue, kernel("low_bits"), RANGE, f.x, f.t, f.u, f.o, (int)N));
  const uint32_t *words = download(f.t);
  for (int i = 0; i < N; i++) assert_memory_equal(&words[i], &(double){input(i) * 3.0}, sizeof *words);
  const uint16_t *halves = (const uint16_t *)download(f.u);
  for (int i = 0; i < N; i++) assert_memory_equal(&halves[i], &(float){input(i) >> 9}, sizeof *halves);
  const uint8_t *bytes = (const uint8_t *)download(f.o);
  for (int i = 0; i < N; i++) assert_memory_equal(&bytes[i], &(float){input(i) >> 8}, sizeof *bytes);
}
