/* What a kernel's layout says of how its launches may fail. */
#include "harness.h"

/* `body` has the first word of %p in %data, and ends in %done. */
static const kf_layout *layout_of(const char *body) {
  char text[1024];
  (void)snprintf(
      text, sizeof text,
      "target triple = \"nvptx64-nvidia-cuda\"\n"
      "define ptx_kernel void @k(ptr %%p, ptr %%q, i32 %%index, i32 %%value) {\n"
      "entry:\n %%data = load i32, ptr %%p\n %%is_set = icmp ne i32 %%data, 0\n%s\ndone:\n ret void\n}\n",
      body);
  kf_module *module;
  OK(kf_module_load(f.device, text, strlen(text), &module));
  return kf_module_layout(module, 0);
}

TEST(arguments_steer_if_they_reach_an_address) {
  const kf_layout *layout =
      layout_of("%at = getelementptr i32, ptr %q, i32 %index\n %sum = add i32 %data, %value\n"
                "store i32 %sum, ptr %at\n br label %done");
  assert_false(layout->may_fail || layout->may_hang);
  for (int i = 0; i < 4; i++) assert_int_equal(layout->fields[i].steers, i < 3);
}

TEST(data_may_make_a_kernel_fail_or_hang) {
  static const struct {
    const char *body;
    bool may_fail, may_hang;
  } kernels[] = {
      {"%at = getelementptr i32, ptr %q, i32 %data\n store i32 1, ptr %at\n br label %done", true, false},
      {"br i1 %is_set, label %then, label %done\nthen:\n store i32 1, ptr %q\n br label %done", true, false},
      {"br i1 %is_set, label %then, label %done\nthen:\n store i32 1, ptr %p\n br label %done", false, false},
      {"br i1 %is_set, label %then, label %done\nthen:\n call void @llvm.trap()\n unreachable", true, false},
      {"br label %spin\nspin:\n %now = load volatile i32, ptr %p\n %is_open = icmp ne i32 %now, 0\n"
       "br i1 %is_open, label %done, label %spin",
       true, true}};
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
    const kf_layout *layout = layout_of(kernels[i].body);
    if (layout->may_fail != kernels[i].may_fail || layout->may_hang != kernels[i].may_hang)
      fail_msg("wrong for:\n%s", kernels[i].body);
  }
}
