// Gives a module another data layout without moving a byte: types that would change get explicit padding.

#pragma once

#include "common.h"

class Freezer {
  Job &J;
  Module &M;
  const DataLayout Old, New;
  DenseMap<Type *, Type *> FrozenTypes;
  DenseMap<Constant *, Constant *> FrozenConstants;

  // Calls Member for each member of a struct and Gap for each run of padding, in order.
  void walk(StructType *T, function_ref<void(unsigned)> Member, function_ref<void(Type *)> Gap) {
    uint64_t At = 0;
    for (unsigned I = 0; I <= T->getNumElements(); ++I) {
      bool IsEnd = I == T->getNumElements();
      uint64_t Offset = IsEnd ? Old.getTypeAllocSize(T) : Old.getStructLayout(T)->getElementOffset(I);
      if (Offset > At)
        Gap(bytesType(M.getContext(), Offset - At));
      if (!IsEnd) {
        Member(I);
        At = Offset + Old.getTypeAllocSize(T->getElementType(I));
      }
    }
  }

  Type *frozen(Type *T) {
    if (Type *Known = FrozenTypes.lookup(T))
      return Known;
    Type *Result = T;
    if (auto *Array = dyn_cast<ArrayType>(T)) {
      Result = ArrayType::get(frozen(Array->getElementType()), Array->getNumElements());
    } else if (auto *Struct = dyn_cast<StructType>(T); Struct && T->isSized()) {
      bool Moves = Old.getTypeAllocSize(T) != New.getTypeAllocSize(T) ||
                   Old.getStructLayout(Struct)->getMemberOffsets() != New.getStructLayout(Struct)->getMemberOffsets();
      SmallVector<Type *> Members;
      auto Member = [&](unsigned I) {
        Members.push_back(frozen(Struct->getElementType(I)));
        Moves |= Members.back() != Struct->getElementType(I);
      };
      walk(Struct, Member, [&](Type *Gap) { Members.push_back(Gap); });
      if (Moves)
        Result = StructType::get(M.getContext(), Members, /*isPacked=*/true);
    } else if (T->isSized() && Old.getTypeAllocSize(T) != New.getTypeAllocSize(T)) {
      J.fail("a vector or integer type has another size on this target");
    }
    return FrozenTypes[T] = Result;
  }

  Constant *rebuilt(Constant *C) {
    Type *T = frozen(C->getType());
    if (isa<UndefValue>(C))
      return T == C->getType() ? C : UndefValue::get(T);
    if (isa<ConstantAggregateZero>(C))
      return Constant::getNullValue(T);
    if (auto *Address = dyn_cast<GEPOperator>(C); Address && moves(*Address)) {
      APInt Offset(Old.getPointerSizeInBits(), 0);
      if (!Address->accumulateConstantOffset(Old, Offset))
        J.fail("a constant address has no constant offset");
      return ConstantExpr::getGetElementPtr(Type::getInt8Ty(M.getContext()), frozen(cast<Constant>(C->getOperand(0))),
                                            ConstantInt::get(M.getContext(), Offset));
    }
    SmallVector<Constant *> Parts;
    if (isa<ConstantStruct>(C) && T != C->getType()) {
      auto Member = [&](unsigned I) { Parts.push_back(frozen(C->getAggregateElement(I))); };
      walk(cast<StructType>(C->getType()), Member, [&](Type *Gap) { Parts.push_back(Constant::getNullValue(Gap)); });
    } else {
      for (Value *Operand : C->operands())
        Parts.push_back(frozen(cast<Constant>(Operand)));
    }
    if (auto *Expression = dyn_cast<ConstantExpr>(C))
      return Expression->getWithOperands(Parts);
    if (auto *Struct = dyn_cast<StructType>(T))
      return ConstantStruct::get(Struct, Parts);
    return isa<ArrayType>(T) ? ConstantArray::get(cast<ArrayType>(T), Parts) : ConstantVector::get(Parts);
  }

  Constant *frozen(Constant *C) {
    if (!isa<ConstantExpr, ConstantAggregate, ConstantAggregateZero, UndefValue>(C))
      return C;
    if (Constant *Known = FrozenConstants.lookup(C))
      return Known;
    Constant *Result = rebuilt(C);
    return FrozenConstants[C] = Result;
  }

  bool moves(const GEPOperator &Address) { return frozen(Address.getSourceElementType()) != Address.getSourceElementType(); }

  void freeze(GetElementPtrInst &Address) {
    unsigned Bits = Old.getPointerSizeInBits();
    SmallMapVector<Value *, APInt, 4> Scaled;
    APInt Fixed(Bits, 0);
    if (!Address.collectOffset(Old, Bits, Scaled, Fixed))
      return J.fail("an address has no plain offset");
    IRBuilder<> B(&Address);
    Value *Offset = B.getInt(Fixed);
    for (auto &[Index, Scale] : Scaled)
      Offset = B.CreateAdd(B.CreateMul(B.CreateSExtOrTrunc(Index, Offset->getType()), B.getInt(Scale)), Offset);
    auto Flags = Address.isInBounds() ? GEPNoWrapFlags::inBounds() : GEPNoWrapFlags::none();
    Address.replaceAllUsesWith(B.CreatePtrAdd(Address.getPointerOperand(), Offset, "", Flags));
    Address.eraseFromParent();
  }

public:
  Freezer(Job &J, Module &M, const DataLayout &New) : J(J), M(M), Old(M.getDataLayout()), New(New) {}

  void run() {
    for (GlobalVariable &Variable : M.globals()) {
      if (!Variable.hasInitializer() || Variable.getName().starts_with("llvm."))
        continue;
      if (!Variable.getAlign())
        Variable.setAlignment(Old.getPreferredAlign(&Variable));
      Variable.replaceInitializer(frozen(Variable.getInitializer()));
    }
    for (GlobalAlias &Alias : M.aliases())
      Alias.setAliasee(frozen(Alias.getAliasee()));
    for (Function &F : M)
      for (Instruction &I : make_early_inc_range(instructions(F))) {
        for (Use &Operand : I.operands())
          if (auto *C = dyn_cast<Constant>(Operand); C && !C->getType()->isAggregateType())
            Operand = frozen(C);
        if (isa<LoadInst, StoreInst>(I) && frozen(getLoadStoreType(&I)) != getLoadStoreType(&I))
          J.fail("a whole struct is loaded or stored");
        if (auto *Slot = dyn_cast<AllocaInst>(&I))
          Slot->setAllocatedType(frozen(Slot->getAllocatedType()));
        else if (auto *Address = dyn_cast<GetElementPtrInst>(&I); Address && moves(*cast<GEPOperator>(Address)))
          freeze(*Address);
      }
    M.setDataLayout(New);
  }
};
