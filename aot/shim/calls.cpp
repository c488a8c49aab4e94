#include "calls.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

using namespace llvm;

SmallVector<StringRef> argumentRegisters(const Triple &Target) {
  if (Target.isAArch64())
    return {"X0", "X1", "X2", "X3", "X4", "X5", "X6", "X7"};
  if (Target.isARM() || Target.isThumb())
    return {"R0", "R1", "R2", "R3"};
  if (Target.isX86_64())
    return {"RDI", "RSI", "RDX", "RCX", "R8", "R9"};
  return {};
}

unsigned slotCount(const Module &M, FunctionType *Type, AttributeList Attributes) {
  unsigned Word = M.getDataLayout().getPointerSizeInBits();
  auto IsWord = [&](llvm::Type *T) {
    return T->isPointerTy() ? T->getPointerAddressSpace() == 0 : T->isIntegerTy() && T->getIntegerBitWidth() <= Word;
  };
  // A larger result comes back through a hidden first argument.
  llvm::Type *Result = Type->getReturnType();
  bool IsPair = Result->isStructTy() && Result->getNumContainedTypes() == 2 && all_of(Result->subtypes(), IsWord);
  bool IsScalar = IsWord(Result) || Result->isIntegerTy(64) || Result->isFloatTy() || Result->isDoubleTy();
  if (!Result->isVoidTy() && !IsScalar && !IsPair)
    return 0;
  const Triple &Target = M.getTargetTriple();
  unsigned Most = std::min<unsigned>(Type->getNumParams(), argumentRegisters(Target).size());
  for (unsigned Slot = 0; Slot < Most; ++Slot) {
    auto Has = [&](Attribute::AttrKind Kind) { return Attributes.hasParamAttr(Slot, Kind); };
    std::array Special{Attribute::ByVal,        Attribute::ByRef,      Attribute::InAlloca,
                       Attribute::Preallocated, Attribute::Nest,       Attribute::InReg,
                       Attribute::SwiftSelf,    Attribute::SwiftAsync, Attribute::SwiftError};
    bool HasOwnRegister = Has(Attribute::StructRet) && Target.isAArch64();
    if (!IsWord(Type->getParamType(Slot)) || any_of(Special, Has) || HasOwnRegister)
      return Slot;
  }
  return Most;
}

bool isUsualConvention(CallingConv::ID Convention) {
  return is_contained({CallingConv::C, CallingConv::Fast, CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP},
                      Convention);
}

namespace {

bool isOrdinary(const Instruction &I) {
  // A frame of variable size may need a base pointer.
  if (auto *Allocation = dyn_cast<AllocaInst>(&I))
    return Allocation->isStaticAlloca();
  auto *Call = dyn_cast<CallBase>(&I);
  if (!Call)
    return true;
  // Assembly may count on any register. An empty barrier has at most its operands.
  if (auto *Asm = dyn_cast<InlineAsm>(Call->getCalledOperand()))
    return Asm->getAsmString().empty() && Call->arg_empty() && Call->getType()->isVoidTy() &&
           !StringRef(Asm->getConstraintString()).contains("p}");
  std::array SeesFrame{Intrinsic::stackrestore,   Intrinsic::eh_sjlj_setjmp, Intrinsic::eh_sjlj_longjmp,
                       Intrinsic::eh_unwind_init, Intrinsic::read_register,  Intrinsic::read_volatile_register,
                       Intrinsic::write_register, Intrinsic::returnaddress,  Intrinsic::addressofreturnaddress,
                       Intrinsic::frameaddress,   Intrinsic::sponentry,      Intrinsic::localescape};
  return !Call->isMustTailCall() && !Call->hasOperandBundles() && !is_contained(SeesFrame, Call->getIntrinsicID()) &&
         (isa<IntrinsicInst>(Call) || isUsualConvention(Call->getCallingConv()));
}

// Assumptions are bundles too, and make no code.
bool isOrdinaryOrAssumption(const Instruction &I) { return isa<AssumeInst>(I) || isOrdinary(I); }

} // namespace

bool isOrdinary(const Function &F) {
  if (F.isDeclaration() || !F.hasOptSize() || F.hasOptNone() || F.hasGC() || F.hasPrologueData() ||
      !isUsualConvention(F.getCallingConv()) || F.hasFnAttribute(Attribute::Naked) ||
      F.hasFnAttribute(Attribute::SpeculativeLoadHardening) || F.hasFnAttribute(Attribute::ReturnsTwice))
    return false;
  // Tracers read the arguments at the entry, and the rest change what a call preserves.
  for (const char *Name : {"patchable-function", "patchable-function-entry", "function-instrument",
                           "xray-instruction-threshold", "fentry-call", "instrument-function-entry-inlined",
                           "instrument-function-exit-inlined", "split-stack", "no_caller_saved_registers",
                           "no_callee_saved_registers", "zero-call-used-regs", "interrupt", "cmse_nonsecure_entry"})
    if (F.hasFnAttribute(Name))
      return false;
  // Android keeps x18 for itself, and ARM may keep r9. Any other is the program's own choice.
  SmallVector<StringRef> Features;
  F.getFnAttribute("target-features").getValueAsString().split(Features, ',');
  for (StringRef Feature : Features)
    if ((Feature.starts_with("+reserve-") && Feature != "+reserve-x18" && Feature != "+reserve-r9") ||
        Feature.starts_with("+call-saved-") || Feature == "+long-calls")
      return false;
  // The prologues for SME and for the first Thumb use callee-saved registers.
  for (StringRef Feature : Features)
    for (const char *Prefix : {"+sme", "+armv4", "+armv5", "+armv6", "+armv8-m.base"})
      if (Feature.starts_with(Prefix))
        return false;
  return all_of(instructions(F), isOrdinaryOrAssumption);
}
