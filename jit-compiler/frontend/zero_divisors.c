/* Integer division as a GPU does it: by zero, quotient and remainder have every bit set, and the lowest
 * number divided by -1 wraps. In LLVM both are undefined behaviour.
 *
 * Unless its divisor is a harmless constant, a division has several forms in turn. While a module loads it is
 * *sealed* in a call that no pass understands. The normal form has the plain instruction, which analysis
 * reads best. Before optimizing it is *guarded*: LLVM gets a harmless divisor, and a selection supplies the
 * other results. That folds away if the divisor turns out to be a constant. If it does not, a word's guard
 * would cost a third as much as the division, so llvm.is.constant picks the sealed form again, which a GPU
 * runs as its own instruction. */
#include "frontend/frontend.h"
#include "target/target.h"
#include <stdio.h>

#define SEALED "kfuse.division."

static bool is_division(LLVMOpcode opcode) {
  return opcode == LLVMUDiv || opcode == LLVMSDiv || opcode == LLVMURem || opcode == LLVMSRem;
}

static bool is_signed(LLVMOpcode opcode) { return opcode == LLVMSDiv || opcode == LLVMSRem; }

static bool is_harmless(LLVMOpcode opcode, LLVMValueRef divisor) {
  return LLVMIsAConstantInt(divisor) && !LLVMIsNull(divisor) &&
         !(is_signed(opcode) && divisor == LLVMConstAllOnes(LLVMTypeOf(divisor)));
}

bool kfjit_is_sealed_division(LLVMValueRef function) { return ir_skip(ir_name(function), SEALED); }

LLVMOpcode kfjit_division_opcode(LLVMValueRef value) {
  const char *sealed = ir_skip(ir_callee_name(value), SEALED);
  LLVMOpcode opcode =
      sealed && LLVMGetNumArgOperands(value) == 2 ? (LLVMOpcode)strtoul(sealed, NULL, 10) : ir_opcode(value);
  return is_division(opcode) ? opcode : 0;
}

LLVMValueRef kfjit_build_division(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  if (is_harmless(opcode, b)) return LLVMBuildBinOp(e->b, opcode, a, b, "");
  LLVMTypeRef type = LLVMTypeOf(a);
  char name[64];
  snprintf(name, sizeof name, SEALED "%d.%ux%llu", opcode,
           ir_kind(a) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 0,
           LLVMSizeOfTypeInBits(e->layout, type));
  LLVMValueRef call = ir_call_named(e, name, type, IR_VALUES(a, b));
  ir_mark_pure(LLVMGetCalledValue(call));
  return call;
}

/* The builder would fold constants to poison. */
static LLVMValueRef build_plain(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef stand_in = LLVMBuildFreeze(e->b, a, ""),
               division = LLVMBuildBinOp(e->b, opcode, stand_in, b, "");
  ir_replace(stand_in, a);
  return division;
}

static LLVMValueRef build_guarded(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  if (is_harmless(opcode, b)) return LLVMBuildBinOp(e->b, opcode, a, b, "");
  LLVMValueRef one = LLVMConstNeg(LLVMConstAllOnes(LLVMTypeOf(b)));
  /* A tile's halo divides by cells that hold nothing. */
  b = LLVMBuildFreeze(e->b, b, "");
  LLVMValueRef special = is_signed(opcode)
                             ? LLVMBuildICmp(e->b, LLVMIntULE, LLVMBuildAdd(e->b, b, one, ""), one, "")
                             : LLVMBuildIsNull(e->b, b, "");
  /* The complement of 0 has every bit set, and that of -1 none. */
  LLVMValueRef other = LLVMBuildNot(e->b, b, "");
  if (opcode == LLVMSDiv) other = LLVMBuildOr(e->b, other, LLVMBuildNeg(e->b, a, ""), "");
  LLVMValueRef plain = LLVMBuildBinOp(e->b, opcode, a, LLVMBuildSelect(e->b, special, one, b, ""), "");
  return LLVMBuildSelect(e->b, special, other, plain, "");
}

static LLVMValueRef build_either(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef guarded = build_guarded(e, opcode, a, b);
  if (LLVMIsAConstant(b) || LLVMTypeOf(b) != e->i32) return guarded;
  LLVMValueRef known = ir_call_named(e, "llvm.is.constant.i32", e->i1, &b, 1);
  return LLVMBuildSelect(e->b, known, guarded, kfjit_build_division(e, opcode, a, b), "");
}

static LLVMValueRef build_ptx(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  static const char *const names[2][2] = {{"div.u32", "div.s32"}, {"rem.u32", "rem.s32"}};
  return ir_call_ptx(e, names[opcode == LLVMURem || opcode == LLVMSRem][is_signed(opcode)], e->i32,
                     IR_VALUES(a, b));
}

static void rebuild(LLVMModuleRef ir, bool only_sealed,
                    LLVMValueRef (*build)(ir_builder *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b)) {
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir) {
    IR_EACH_INSTRUCTION (division, function) {
      LLVMOpcode opcode = kfjit_division_opcode(division);
      if (!opcode || (only_sealed && !LLVMIsACallInst(division))) continue;
      ir_before(&e, division);
      ir_replace(division, build(&e, opcode, LLVMGetOperand(division, 0), LLVMGetOperand(division, 1)));
    }
  }
}

void kfjit_seal_divisions(LLVMModuleRef ir) { rebuild(ir, false, kfjit_build_division); }
void kfjit_unseal_divisions(LLVMModuleRef ir) { rebuild(ir, true, build_plain); }
void kfjit_guard_divisions(LLVMModuleRef ir) { rebuild(ir, false, build_either); }

kf_status kfjit_lower_divisions(kfjit *jit, LLVMModuleRef ir) {
  KF_TRY(kfjit_run_passes(jit, ir, "function(lower-constant-intrinsics,dce)"));
  rebuild(ir, true, jit->target->runs_ptx ? build_ptx : build_guarded);
  return KF_OK;
}
