; ptxas would convert a float to an integer if a narrow store named its register.
; RUN: kfuse-opt --print code %s | FileCheck %s
; CHECK: add.rn.f64 [[SUM:%rd[0-9]+]],
; CHECK: cvt.u32.u64 %low0, [[SUM]];
; CHECK-NEXT: st.global.b32 [{{.*}}], %low0;
; CHECK: add.rn.f32 [[SHORT:%r[0-9]+]],
; CHECK: cvt.u8.u32 %low0, [[SHORT]];
; CHECK-NEXT: st.global.b8 [{{.*}}], %low0;
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @low_word(ptr %to, double %value) {
  %sum = fadd double %value, 1.0
  %bits = bitcast double %sum to i64
  %low = trunc i64 %bits to i32
  store i32 %low, ptr %to
  ret void
}

define ptx_kernel void @low_byte(ptr %to, float %value) {
  %sum = fadd float %value, 1.0
  %bits = bitcast float %sum to i32
  %low = trunc i32 %bits to i8
  store i8 %low, ptr %to
  ret void
}
