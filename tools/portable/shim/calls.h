// Rewrites every function and every call to the target's calling convention.
//
// A pointer to a function may come from native code or go to it, so no call keeps the portable convention.

#pragma once

#include "convention.h"

class CallLowering {
  Job &J;
  Module &M;
  LLVMContext &Context;
  const Triple &Target;
  Type *NativeLongDouble;
  // Functions that only direct calls reach. They keep all the precision of long double.
  SmallPtrSet<const Value *, 32> Private;

  struct Plan {
    Passing Result;
    std::vector<Passing> Arguments;
    // The first argument points to a result, which now comes back in registers.
    bool ReturnsPieces = false;
    bool Changes = false;
    FunctionType *NewType;
    AttributeList Attributes;
  };

  Plan plan(FunctionType *Old, ArrayRef<Type *> Types, AttributeList Attributes, bool IsPrivate) {
    Plan P;
    Convention Rules(Context, Target, Old->isVarArg());
    Type *Result = Old->getReturnType();
    P.Result = Rules.scalar(Result, true, IsPrivate);
    AttributeSet ResultAttributes = Attributes.getRetAttrs();
    if (P.Result.How == Passing::LongDouble)
      std::tie(Result, ResultAttributes, P.Changes) = std::tuple(NativeLongDouble, AttributeSet(), true);
    SmallVector<Type *> Parameters;
    SmallVector<AttributeSet> Sets;
    for (unsigned I = 0; I < Types.size(); ++I) {
      auto Add = [&](Type *T, const AttrBuilder &Set) {
        if (I < Old->getNumParams())
          Parameters.push_back(T);
        Sets.push_back(AttributeSet::get(Context, Set));
      };
      AttributeSet Set = Attributes.getParamAttrs(I);
      Type *Out = Set.getStructRetType(), *Bytes = Out ? Out : Set.getByValType();
      Shape Form;
      bool HasShape = Bytes && !Set.getAttribute(ShapeAttribute).getValueAsString().getAsInteger(10, Form.Bits);
      Passing Next = HasShape ? Rules.aggregate(M.getDataLayout().getTypeAllocSize(Bytes), Set.getAlignment().valueOrOne(), Form, Out)
                              : Rules.scalar(Types[I], false, IsPrivate);
      P.Changes |= Next.How != Passing::Plain;
      AttrBuilder New(Context);
      if (Next.How == Passing::Plain) {
        Add(Types[I], AttrBuilder(Context, Set));
      } else if (Next.How == Passing::LongDouble) {
        Add(NativeLongDouble, New);
      } else if (Next.How == Passing::ByAddress) {
        Add(Types[I], New);
      } else if (Next.How == Passing::InMemory) {
        Add(Types[I], Out ? AttrBuilder(Context, Set).removeAttribute(ShapeAttribute)
                          : New.addByValAttr(Bytes).addAlignmentAttr(Next.StackAlignment));
      } else if (Out) {
        P.ReturnsPieces = true;
        SmallVector<Type *> Parts(map_range(Next.Pieces, [](auto &Piece) { return Piece.T; }));
        Result = Parts.empty() ? Result : Parts.size() == 1 ? Parts[0] : StructType::get(Context, Parts);
      } else {
        if (!Target.isX86() && Next.StackAlignment > 1)
          New.addStackAlignmentAttr(Next.StackAlignment);
        for (auto &Piece : Next.Pieces)
          Add(Piece.T, New);
      }
      P.Arguments.push_back(Next);
    }
    P.NewType = FunctionType::get(Result, Parameters, Old->isVarArg());
    P.Attributes = AttributeList::get(Context, mayUseMemory(Context, Attributes.getFnAttrs()), ResultAttributes, Sets);
    return P;
  }

  // Room for a struct and for all of its last piece.
  Value *room(Function &F, const Passing &P) {
    return temporary(F, bytesType(Context, alignTo(P.Size, 8)), std::max(P.Alignment, Align(4)));
  }

  static Value *load(IRBuilder<> &B, Value *Room, const Passing::Piece &Piece) {
    return B.CreateAlignedLoad(Piece.T, B.CreateConstGEP1_64(B.getInt8Ty(), Room, Piece.Offset), Align(4));
  }

  static void store(IRBuilder<> &B, Value *V, Value *Room, const Passing::Piece &Piece) {
    B.CreateAlignedStore(V, B.CreateConstGEP1_64(B.getInt8Ty(), Room, Piece.Offset), Align(4));
  }

  static void copy(IRBuilder<> &B, Value *To, Value *From, const Passing &P) {
    B.CreateMemCpy(To, Align(1), From, Align(1), P.Size);
  }

  // Between the portable long double and the target's. Back ends disagree on their own helpers for x87's.
  Value *convert(IRBuilder<> &B, Value *V, Type *To) {
    if (!NativeLongDouble->isX86_FP80Ty())
      return B.CreateFPCast(V, To);
    Value *Slot = temporary(*B.GetInsertBlock()->getParent(), bytesType(Context, 16), Align(16));
    B.CreateAlignedStore(V, Slot, Align(16));
    StringRef Helper = To->isFP128Ty() ? "__sotrim_from_x87" : "__sotrim_to_x87";
    B.CreateCall(M.getOrInsertFunction(Helper, B.getVoidTy(), B.getPtrTy()), Slot);
    return B.CreateAlignedLoad(To, Slot, Align(16));
  }

  void lower(CallBase &Call) {
    SmallVector<Type *> Types(map_range(Call.args(), [](Value *V) { return V->getType(); }));
    Plan P = plan(Call.getFunctionType(), Types, Call.getAttributes(), Private.contains(Call.getCalledOperand()));
    if (!P.Changes)
      return;
    IRBuilder<> B(&Call);
    SmallVector<Value *> Arguments;
    for (unsigned I = P.ReturnsPieces; I < Call.arg_size(); ++I) {
      const Passing &Next = P.Arguments[I];
      Value *V = Call.getArgOperand(I);
      bool NeedsCopy = Next.How == Passing::InPieces || Next.How == Passing::ByAddress ||
                       (Next.How == Passing::InMemory && Call.isByValArgument(I) && Next.StackAlignment > Next.Alignment);
      if (NeedsCopy) {
        Value *Copy = room(*Call.getFunction(), Next);
        cast<AllocaInst>(Copy)->setAlignment(std::max({Next.Alignment, Next.StackAlignment, Align(4)}));
        copy(B, Copy, V, Next);
        V = Copy;
      }
      if (Next.How == Passing::InPieces)
        for (auto &Piece : Next.Pieces)
          Arguments.push_back(load(B, V, Piece));
      else
        Arguments.push_back(Next.How == Passing::LongDouble ? convert(B, V, NativeLongDouble) : V);
    }
    CallBase *New = callInstead(B, Call, P.NewType, Arguments);
    New->setAttributes(P.Attributes);
    if (P.ReturnsPieces) {
      const Passing &Result = P.Arguments[0];
      Value *Room = room(*Call.getFunction(), Result);
      for (auto [I, Piece] : enumerate(Result.Pieces))
        store(B, Result.Pieces.size() == 1 ? New : B.CreateExtractValue(New, I), Room, Piece);
      copy(B, Call.getArgOperand(0), Room, Result);
    } else {
      Call.replaceAllUsesWith(P.Result.How == Passing::LongDouble ? convert(B, New, Call.getType()) : New);
    }
    Call.eraseFromParent();
  }

  void lowerBody(Function &Old, Function &New, const Plan &P) {
    IRBuilder<> B(&New.getEntryBlock(), New.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    B.SetCurrentDebugLocation(New.getSubprogram() ? DILocation::get(Context, 0, 0, New.getSubprogram()) : nullptr);
    Argument *Incoming = New.arg_begin();
    Value *ResultRoom = nullptr;
    for (Argument &Parameter : Old.args()) {
      const Passing &Next = P.Arguments[Parameter.getArgNo()];
      Value *V;
      if (P.ReturnsPieces && Parameter.getArgNo() == 0) {
        V = ResultRoom = room(New, Next);
      } else if (Next.How == Passing::InPieces) {
        V = room(New, Next);
        for (auto &Piece : Next.Pieces)
          store(B, Incoming++, V, Piece);
      } else if (Next.How == Passing::InMemory && Parameter.hasByValAttr() && Next.StackAlignment < Next.Alignment) {
        copy(B, V = room(New, Next), Incoming++, Next);
      } else {
        V = Next.How == Passing::LongDouble ? convert(B, Incoming++, Parameter.getType()) : Incoming++;
      }
      Parameter.replaceAllUsesWith(V);
    }
    for (ReturnInst *Return : returnsOf(New)) {
      B.SetInsertPoint(Return);
      if (P.Result.How == Passing::LongDouble) {
        Return->setOperand(0, convert(B, Return->getReturnValue(), NativeLongDouble));
      } else if (P.ReturnsPieces && !P.Arguments[0].Pieces.empty()) {
        SmallVector<Value *> Parts(map_range(P.Arguments[0].Pieces, [&](auto &Piece) { return load(B, ResultRoom, Piece); }));
        Parts.size() == 1 ? B.CreateRet(Parts[0]) : B.CreateAggregateRet(Parts.data(), Parts.size());
        Return->eraseFromParent();
      }
    }
  }

  void lower(Function &Old) {
    Plan P = plan(Old.getFunctionType(), Old.getFunctionType()->params(), Old.getAttributes(), Private.contains(&Old));
    if (!P.Changes)
      return;
    Function *New = retype(Old, P.NewType, P.Attributes);
    if (!New->isDeclaration())
      lowerBody(Old, *New, P);
    Old.eraseFromParent();
  }

  // AArch64 does not extend small integers. Elsewhere the sender extends a char by the target's sign, so the receiver
  // of a byte relies on no extension.
  AttributeSet extended(AttributeSet Set, Type *T, bool IsSent) {
    bool IsChar = Set.hasAttribute(CharAttribute);
    if (!IsChar && !Target.isAArch64() && (IsSent || !T->isIntegerTy(8)))
      return Set;
    AttrBuilder New(Context, Set);
    New.removeAttribute(CharAttribute).removeAttribute(Attribute::SExt).removeAttribute(Attribute::ZExt);
    if (IsChar && IsSent && !Target.isAArch64())
      New.addAttribute(Target.isX86() || Target.isMIPS() ? Attribute::SExt : Attribute::ZExt);
    return AttributeSet::get(Context, New);
  }

  AttributeList extended(AttributeList Old, Type *Result, ArrayRef<Type *> Types, bool SendsArguments, bool SendsResult) {
    SmallVector<AttributeSet> Sets;
    for (auto [I, T] : enumerate(Types))
      Sets.push_back(extended(Old.getParamAttrs(I), T, SendsArguments));
    return AttributeList::get(Context, Old.getFnAttrs(), extended(Old.getRetAttrs(), Result, SendsResult), Sets);
  }

public:
  CallLowering(Job &J, Module &M)
      : J(J), M(M), Context(M.getContext()), Target(M.getTargetTriple()),
        NativeLongDouble(Convention::longDouble(Context, Target)) {}

  void run() {
    std::vector<Function *> Functions;
    for (Function &F : M) {
      if (F.getSection() == HelperSection || (F.hasLocalLinkage() && !F.hasAddressTaken() && !F.isVarArg()))
        Private.insert(&F);
      if (F.getSection() == HelperSection)
        F.setSection("");
      if (!F.isIntrinsic())
        Functions.push_back(&F);
    }
    for (CallBase *Call : callsOf(M)) {
      SmallVector<Type *> Types(map_range(Call->args(), [](Value *V) { return V->getType(); }));
      Call->setAttributes(extended(Call->getAttributes(), Call->getType(), Types, true, false));
      lower(*Call);
    }
    for (Function *F : Functions) {
      auto *T = F->getFunctionType();
      F->setAttributes(extended(F->getAttributes(), T->getReturnType(), T->params(), false, !F->isDeclaration()));
      lower(*F);
    }
  }
};
