// WebAssembly returns a struct of one member as that member, and the 32-bit conventions do not. This finds the functions
// and the calls that return one, by the traces that clang leaves, and gives each a pointer for its result.

#pragma once

#include "types.h"

// clang reaches the only member of a struct by addresses of this name, unless the struct's address is a constant, or the
// member is a bit-field with padding after it.
inline GetElementPtrInst *outermostDive(Value *Address) {
  GetElementPtrInst *Found = nullptr;
  while (isa<GetElementPtrInst>(Address) && Address->getName().starts_with("coerce.dive")) {
    Found = cast<GetElementPtrInst>(Address);
    Address = Found->getPointerOperand();
  }
  return Found;
}

class StructResults {
  Job &J;
  Module &M;
  LLVMContext &Context;
  const DataLayout &Layout;
  const Types &Source;

  bool cannotTell(const std::string &Place) {
    J.fail(Place + ": sotrim cannot tell whether this returns a struct of one member, or a scalar");
    return false;
  }

  // Nothing for a thunk, for a function without debug information, and for a declaration with `auto`.
  static std::optional<bool> isDeclaredSo(const Function *F) {
    const DISubroutineType *Signature = F && F->getSubprogram() ? F->getSubprogram()->getType() : nullptr;
    if (!Signature || !Signature->getTypeArray().size())
      return std::nullopt;
    const DIType *Result = bare(Signature->getTypeArray()[0]);
    if (Result && Result->getTag() == dwarf::DW_TAG_unspecified_type && Result->getName().contains("auto"))
      return std::nullopt;
    return asRecord(Result) != nullptr;
  }

  bool returnsStruct(Function &F) {
    for (Instruction &I : F.getEntryBlock())
      if (auto *Slot = dyn_cast<AllocaInst>(&I); Slot && Slot->getName() == "retval")
        return Slot->getAllocatedType()->isStructTy();
    // clang drops that variable if it holds a scalar that is stored once, or if the function never returns.
    if (!returnsOf(F).empty())
      return false;
    std::optional<bool> Declared = isDeclaredSo(&F);
    return Declared ? *Declared : cannotTell(place(F));
  }

  // Whether the type is a struct as large as the scalar, whose first field in LLVM's terms is smaller.
  bool isPaddedAround(Type *T, Type *Scalar) const {
    while (T->isArrayTy())
      T = T->getArrayElementType();
    if (!T->isStructTy() || Layout.getTypeAllocSize(T) != Layout.getTypeAllocSize(Scalar))
      return false;
    while (T->isStructTy() && T->getStructNumElements())
      T = T->getStructElementType(0);
    return Layout.getTypeAllocSize(T) < Layout.getTypeAllocSize(Scalar);
  }

  // A struct that a call returns is always stored at once.
  bool storesStruct(CallBase &Call, StoreInst &Store) {
    Value *Place = Store.getPointerOperand();
    if (outermostDive(Place))
      return true;
    // clang marks every store of a scalar so, but for those to bit-fields and to variables of its own.
    if (Store.hasMetadata(LLVMContext::MD_tbaa))
      return false;
    if (std::optional<bool> Declared = isDeclaredSo(Call.getCalledFunction()))
      return *Declared;
    if (auto *Slot = dyn_cast<AllocaInst>(Place))
      return isPaddedAround(Slot->getAllocatedType(), Call.getType());
    if (auto *Field = dyn_cast<GetElementPtrInst>(Place); Field && Field->getNumIndices() > 1)
      return isPaddedAround(Field->getResultElementType(), Call.getType());
    // Only C++ builds a result right in a global variable, or in memory that it is pointed to.
    StringRef Name = Call.getCalledOperand()->getName();
    if (!J.flag("cxx") || Name.starts_with("__cxa_") || Name.starts_with("__atomic_") || Name == "__dynamic_cast")
      return false;
    bool MayBeBitField = Call.getType()->isIntegerTy() && Source.hasBitField(Call.getType()->getIntegerBitWidth());
    return MayBeBitField ? cannotTell(place(Call)) : true;
  }

  bool returnsStruct(CallBase &Call) {
    for (User *U : Call.users())
      if (auto *Store = dyn_cast<StoreInst>(U); Store && Store->getValueOperand() == &Call)
        return storesStruct(Call, *Store);
    if (!Call.doesNotReturn())
      return false;
    // No trace is left of its result. The link refuses a direct call that this misjudges.
    Function *Callee = Call.getCalledFunction();
    if (!Callee)
      return cannotTell(place(Call));
    return isDeclaredSo(Callee).value_or(isMangled(Callee->getName()));
  }

  // clang says `noundef` of no struct, and of most scalars of C++.
  static bool mayHideStruct(FunctionType *T, AttributeList Attributes) {
    return !T->getReturnType()->isVoidTy() && !Attributes.hasRetAttr(Attribute::NoUndef);
  }

  // The member alone decides how the struct is returned.
  std::pair<FunctionType *, AttributeList> withResultPointer(FunctionType *Old, AttributeList Attributes, unsigned Count) {
    Type *Member = Old->getReturnType();
    uint32_t Size = Layout.getTypeAllocSize(Member);
    uint32_t Form = Size > 8                     ? Shape::Memory
                    : Member->isFloatTy() || Member->isDoubleTy() ? 1 << Shape::FloatShift | Size << Shape::UniformShift
                                                  : 1 << Shape::IntegerShift;
    AttrBuilder First(Context);
    First.addStructRetAttr(bytesType(Context, Size)).addAlignmentAttr(Align(1));
    First.addAttribute(ShapeAttribute, utostr(Form | std::min(Size, 16u) << Shape::AlignShift));
    SmallVector<AttributeSet> Sets{AttributeSet::get(Context, First)};
    for (unsigned I = 0; I < Count; ++I)
      Sets.push_back(Attributes.getParamAttrs(I));
    SmallVector<Type *> Parameters{PointerType::getUnqual(Context)};
    append_range(Parameters, Old->params());
    return {FunctionType::get(Type::getVoidTy(Context), Parameters, Old->isVarArg()),
            AttributeList::get(Context, mayUseMemory(Context, Attributes.getFnAttrs()), {}, Sets)};
  }

  // A bool takes a whole byte in memory.
  Type *inMemory(Type *T) { return T->isIntegerTy(1) ? Type::getInt8Ty(Context) : T; }

  void restore(CallBase &Call) {
    auto [NewType, Attributes] = withResultPointer(Call.getFunctionType(), Call.getAttributes(), Call.arg_size());
    Type *Member = inMemory(Call.getType());
    SmallVector<Value *> Arguments{temporary(*Call.getFunction(), Member, Layout.getPrefTypeAlign(Member))};
    append_range(Arguments, Call.args());
    IRBuilder<> B(&Call);
    callInstead(B, Call, NewType, Arguments)->setAttributes(Attributes);
    if (Function *Callee = Call.getCalledFunction())
      Callee->removeFnAttr(Attribute::Memory);
    Call.replaceAllUsesWith(B.CreateTruncOrBitCast(B.CreateLoad(Member, Arguments[0]), Call.getType()));
    Call.eraseFromParent();
  }

  void restore(Function &Old) {
    auto [NewType, Attributes] = withResultPointer(Old.getFunctionType(), Old.getAttributes(), Old.arg_size());
    Function *New = retype(Old, NewType, Attributes);
    for (Argument &Parameter : Old.args())
      Parameter.replaceAllUsesWith(New->getArg(Parameter.getArgNo() + 1));
    for (ReturnInst *Return : returnsOf(*New)) {
      IRBuilder<> B(Return);
      Value *V = Return->getReturnValue();
      B.CreateAlignedStore(B.CreateZExtOrBitCast(V, inMemory(V->getType())), New->getArg(0), Align(1));
      B.CreateRetVoid();
      Return->eraseFromParent();
    }
    Old.eraseFromParent();
  }

public:
  StructResults(Job &J, Module &M, const Types &Source)
      : J(J), M(M), Context(M.getContext()), Layout(M.getDataLayout()), Source(Source) {}

  void restore() {
    for (CallBase *Call : callsOf(M))
      if (mayHideStruct(Call->getFunctionType(), Call->getAttributes()) && returnsStruct(*Call))
        restore(*Call);
    for (Function &F : make_early_inc_range(M))
      if (!F.isDeclaration() && mayHideStruct(F.getFunctionType(), F.getAttributes()) && returnsStruct(F))
        restore(F);
  }
};
