; RUN: kfuse-opt --print kernels %s | FileCheck %s
; RUN: kfuse-opt --print code %s > %t.ptx && FileCheck %s --check-prefix=PTX < %t.ptx
; RUN: %ptxas %t.ptx
target triple = "nvptx64-nvidia-cuda"

; These claim to touch no memory and to read no id.
; CHECK-LABEL: kernel hidden:
; CHECK-NEXT: 0: pointer of 8, read{{$}}
; CHECK-NOT: asm
; CHECK: [[AT:%.*]] = getelementptr i8, ptr %0, i64 8
; CHECK: load i32, ptr [[AT]], align 4{{$}}
; CHECK: @llvm.nvvm.read.ptx.sreg.tid.x()
; PTX-LABEL: .entry hidden(
; PTX: ld.global.nc
define ptx_kernel void @hidden(ptr %in, ptr %out) {
  %value = call i32 asm "ld.global.nc.u32 $0, [$1+8];", "=r,l"(ptr %in) memory(none)
  %id = call i32 asm "mov.u32 $0, %tid.x;", "=r"() memory(none)
  %sum = add i32 %value, %id
  store i32 %sum, ptr %out
  ret void
}

; CHECK-LABEL: kernel halves:
; CHECK: asm "mul.rn.f16
; CHECK: asm "add.rn.f16
define ptx_kernel void @halves(ptr %out, i16 %a) {
  %square = call i16 asm "{mul.f16 $0,$1,$2;}", "=h,h,h"(i16 %a, i16 %a)
  %sum = call i16 asm "{add.f16 $0,$1,$2;}", "=h,h,h"(i16 %square, i16 %a)
  store i16 %sum, ptr %out
  ret void
}

; CHECK-LABEL: kernel guarded:
; CHECK-NOT: asm
; CHECK: br i1
; CHECK: atomicrmw add
; CHECK: @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
define ptx_kernel void @guarded(ptr %out, i32 %a) {
  %old = call i32 asm sideeffect "{ .reg .pred p; setp.ne.u32 p, $0, 0; @p atom.add.u32 $0, [$1], 1; bar.sync 0; }",
                                 "=r,l,0,~{memory}"(ptr %out, i32 %a)
  store i32 %old, ptr %out
  ret void
}

; CHECK-LABEL: kernel unknown:
; CHECK: unfusable: it uses the PTX instruction pmevent
; PTX-LABEL: .entry unknown(
; PTX: pmevent 1;
define ptx_kernel void @unknown() {
  call void asm sideeffect "pmevent 1;", ""()
  ret void
}

; One unknown modifier is enough.
; CHECK-LABEL: kernel ordered:
; CHECK: unfusable: it uses the PTX instruction ld.acquire.gpu.u32
define ptx_kernel void @ordered(ptr %flag) {
  call i32 asm sideeffect "ld.acquire.gpu.u32 $0, [$1];", "=r,l"(ptr %flag)
  ret void
}

; The carry flag passes from one piece to the next.
; CHECK-LABEL: kernel carry:
; CHECK: lshr i32 %1, 31
define ptx_kernel void @carry(ptr %out, i32 %a) {
  call i32 asm sideeffect "add.cc.u32 $0, $1, $1;", "=r,r"(i32 %a)
  %high = call i32 asm sideeffect "addc.u32 $0, 0, 0;", "=r"()
  store i32 %high, ptr %out
  ret void
}

; If a piece that may read it stays, so do those that set it.
; CHECK-LABEL: kernel carry_kept:
; CHECK: unfusable: it uses the PTX instruction pmevent
; PTX-LABEL: .entry carry_kept(
; PTX: add.cc.u32
; PTX: addc.u32
define ptx_kernel void @carry_kept(ptr %out, i32 %a) {
  call i32 asm sideeffect "add.cc.u32 $0, $1, $1; addc.u32 $0, $0, 0;", "=r,r"(i32 %a)
  %high = call i32 asm sideeffect "pmevent 0; addc.u32 $0, 0, 0;", "=r"()
  store i32 %high, ptr %out
  ret void
}
