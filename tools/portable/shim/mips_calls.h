// What MIPS's convention asks about a value, and the shapes in a stored file do not say.

#pragma once

#include "mips_errors.h"

// Whether it is a part of libc, rather than something that the library defines or expects from others.
inline bool isFromLibc(Job &J, const Function &F) {
  return F.isDeclaration() && none_of(*J.Request.getArray("imports"), [&](auto &Name) { return *Name.getAsString() == F.getName(); });
}

// WebAssembly passes a struct of one real number as that number, but MIPS passes it as an integer. clang marks every
// scalar argument as noundef, and no struct, so that tells them apart.
class LoneReals {
  Job &J;
  Module &M;

  FunctionType *withIntegers(FunctionType *Old, AttributeList Attributes) {
    SmallVector<Type *> Parameters(Old->params());
    for (auto [I, T] : enumerate(Parameters))
      if ((T->isFloatTy() || T->isDoubleTy()) && !Attributes.hasParamAttr(I, Attribute::NoUndef))
        T = Type::getIntNTy(M.getContext(), T->getPrimitiveSizeInBits());
    return FunctionType::get(Old->getReturnType(), Parameters, Old->isVarArg());
  }

  AttributeList suiting(FunctionType *Old, FunctionType *New, AttributeList Attributes) {
    for (unsigned I = 0; I < Old->getNumParams(); ++I)
      if (Old->getParamType(I) != New->getParamType(I))
        Attributes = Attributes.removeParamAttributes(M.getContext(), I);
    return Attributes;
  }

  void lower(CallBase &Call) {
    // The calls that LLVM adds have no marks, but they go to libc or to a function that stands in for it.
    Function *Callee = Call.getCalledFunction();
    if (Call.isInlineAsm() || (Callee && isFromLibc(J, *Callee)))
      return;
    bool IsDefined = Callee && !Callee->isDeclaration();
    FunctionType *Old = Call.getFunctionType(), *New = withIntegers(Old, IsDefined ? Callee->getAttributes() : Call.getAttributes());
    if (New == Old)
      return;
    IRBuilder<> B(&Call);
    for (unsigned I = 0; I < New->getNumParams(); ++I)
      Call.setArgOperand(I, B.CreateBitCast(Call.getArgOperand(I), New->getParamType(I)));
    Call.setAttributes(suiting(Old, New, Call.getAttributes()));
    Call.mutateFunctionType(New);
  }

  void lower(Function &Old) {
    FunctionType *NewType = withIntegers(Old.getFunctionType(), Old.getAttributes());
    if (NewType == Old.getFunctionType())
      return;
    Function *New = retype(Old, NewType, suiting(Old.getFunctionType(), NewType, Old.getAttributes()));
    IRBuilder<> B(&New->getEntryBlock(), New->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    for (Argument &Parameter : Old.args())
      Parameter.replaceAllUsesWith(B.CreateBitCast(New->getArg(Parameter.getArgNo()), Parameter.getType()));
    Old.eraseFromParent();
  }

public:
  LoneReals(Job &J, Module &M) : J(J), M(M) {}

  void run() {
    for (Function &F : M)
      for (Instruction &I : instructions(F))
        if (auto *Call = dyn_cast<CallBase>(&I))
          lower(*Call);
    for (Function &F : make_early_inc_range(M))
      if (!F.isDeclaration())
        lower(F);
  }
};

// The stored va_arg aligns a struct by its members, as ARM does. MIPS also counts an alignment of the struct as a whole.
inline void refuseRealignedVariadics(Job &J, Module &M) {
  enum { AlignArgument = 3, ShapeArgument, Arguments };
  GlobalVariable *Machine = M.getNamedGlobal("__sotrim_machine");
  if (!Machine)
    return;
  for (User *Test : Machine->users()) {
    // It has lost its name, but is the only inlined function of the support library with so many parameters.
    Function *Reader = isa<Instruction>(Test) ? cast<Instruction>(Test)->getFunction() : nullptr;
    if (!Reader || !Reader->hasFnAttribute(Attribute::AlwaysInline) || Reader->arg_size() != Arguments)
      continue;
    for (User *U : Reader->users()) {
      auto *Call = dyn_cast<CallBase>(U);
      auto *Alignment = Call && Call->arg_size() == Arguments ? dyn_cast<ConstantInt>(Call->getArgOperand(AlignArgument)) : nullptr;
      auto *Bits = Alignment ? dyn_cast<ConstantInt>(Call->getArgOperand(ShapeArgument)) : nullptr;
      Shape Form{Bits ? uint32_t(Bits->getZExtValue()) : 0};
      if (Bits && !Form.has(Shape::LongDouble) && Alignment->uge(8) && Form.align() < 8)
        J.fail(mention(*Call->getFunction()) + " uses va_arg on an over-aligned type, which cannot be translated for MIPS");
    }
  }
}
