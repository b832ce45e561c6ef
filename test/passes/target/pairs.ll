; ptxas would contract mul.rn.f32x2 and add.rn.f32x2.
; RUN: kfuse-opt --arch sm_100 --print code %s | FileCheck %s --implicit-check-not f32x2
; CHECK-COUNT-2: mul.rn.f32
; CHECK-COUNT-2: add.rn.f32
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @square_and_add(ptr %cell) {
  %pair = load <2 x float>, ptr %cell
  %square = fmul <2 x float> %pair, %pair
  %sum = fadd <2 x float> %square, %pair
  store <2 x float> %sum, ptr %cell
  ret void
}
