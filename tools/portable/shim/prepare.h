// Turns what clang made of one source file into portable bitcode, and says what the file shows to native code.
//
// clang compiled it for WebAssembly, whose convention passes structs in memory and so decides nothing.

#pragma once

#include "struct_results.h"
#include "types.h"

class Preparer {
  Job &J;
  Module &M;
  LLVMContext &Context;
  const DataLayout &Layout;
  Types Source;
  // The module is for i386 alone, and clang has lowered its structs already.
  bool IsLowered;
  Reach Passed;

  void refuse(const std::string &Place, const Twine &What) { J.fail(Place + ": " + What); }

  void refuseUnportable(Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (I.isAtomic() && !isa<FenceInst>(I)) {
      Type *T = isa<LoadInst>(I) ? I.getType() : I.getOperand(isa<StoreInst>(I) ? 0 : 1)->getType();
      if (Layout.getTypeSizeInBits(T) > 64)
        refuse(place(I), "atomic operations on more than 8 bytes are not portable");
    }
    if (any_of(I.operands(), [](Value *V) { return V->getType()->isPointerTy() && V->getType()->getPointerAddressSpace(); }))
      refuse(place(I), "address spaces are not portable");
    if (!Call)
      return;
    if (isa<CallBrInst>(Call) || Call->isMustTailCall() || Call->getCallingConv() != CallingConv::C)
      refuse(place(I), "asm goto, musttail and calling conventions are not portable");
    if (Function *Callee = Call->getCalledFunction())
      if (Callee->isTargetIntrinsic() ||
          (Callee->getName().starts_with("llvm.eh.") && Callee->getIntrinsicID() != Intrinsic::eh_typeid_for) ||
          Callee->getName().ends_with("_register.i32") || Callee->getName().ends_with("_register.i64"))
        refuse(place(I), Callee->getName() + " is an intrinsic that is not portable");
    if (auto *Asm = dyn_cast<InlineAsm>(Call->getCalledOperand()))
      for (const InlineAsm::ConstraintInfo &Constraint : Asm->ParseConstraints())
        for (StringRef Code : Constraint.Codes)
          if (!IsLowered && !is_contained({"r", "m", "i", "n", "X", "{memory}", "{cc}"}, Code) && !isDigit(Code[0]))
            refuse(place(I), "inline assembly is not portable");
  }

  // To catch a pointer by reference, clang steps over the unwinder's header, by a size that it takes to be 32 bytes.
  void findThrownPointer(Instruction &I) {
    // As in cxx/build/unwind.h.
    constexpr unsigned HeaderBytes = 128;
    auto *Address = dyn_cast<GetElementPtrInst>(&I);
    auto *Exception = Address ? dyn_cast<LoadInst>(Address->getPointerOperand()) : nullptr;
    if (Exception && Exception->getPointerOperand()->getName().starts_with("exn.slot"))
      Address->setOperand(1, ConstantInt::get(Address->getOperand(1)->getType(), HeaderBytes));
  }

  // A back end would call libm for these with the wrong type of long double.
  void callLibm(Instruction &I) {
    auto *Call = dyn_cast<IntrinsicInst>(&I);
    auto IsQuad = [](Value *V) { return V->getType()->isFP128Ty(); };
    if (!any_of(I.operands(), IsQuad) || (!Call && I.getOpcode() != Instruction::FRem))
      return;
    StringRef Name = Call ? Intrinsic::getBaseName(Call->getIntrinsicID()).drop_front(strlen("llvm.")) : "fmod";
    if (is_contained({"fabs", "copysign", "fmuladd", "is.fpclass", "is.constant"}, Name))
      return;
    Name = Name == "minnum" ? "fmin" : Name == "maxnum" ? "fmax" : Name;
    if (I.getType()->isStructTy() || Name.contains('.') || Name == "powi")
      return refuse(place(I), "this built-in function of long double is not portable");
    SmallVector<Value *> Arguments(Call ? Call->args() : I.operands());
    SmallVector<Type *> Parameters(map_range(Arguments, [](Value *V) { return V->getType(); }));
    auto Callee = M.getOrInsertFunction((Name + "l").str(), FunctionType::get(I.getType(), Parameters, false));
    I.replaceAllUsesWith(IRBuilder<>(&I).CreateCall(Callee, Arguments));
    I.eraseFromParent();
  }

  // ARM starts a wide number at an even register, but not a packed struct that holds one.
  void refusePackedScalars(CallBase &Call) {
    for (Value *Argument : Call.args())
      if (auto *Load = dyn_cast<LoadInst>(Argument); Load && Layout.getTypeSizeInBits(Load->getType()) > 32)
        if (GetElementPtrInst *Dive = outermostDive(Load->getPointerOperand()))
          if (Layout.getABITypeAlign(Dive->getSourceElementType()) < Layout.getABITypeAlign(Load->getType()))
            refuse(place(Call), "a packed struct of one wide member is not portable as an argument");
  }

  AttributeList withShapes(AttributeList Attributes, unsigned Count, unsigned Fixed, const std::string &Place) {
    for (unsigned I = 0; I < Count; ++I) {
      Type *In = Attributes.getParamByValType(I), *T = In ? In : Attributes.getParamStructRetType(I);
      if (!T || Attributes.hasParamAttr(I, ShapeAttribute))
        continue;
      std::optional<ByValue> Value = Source.byValue(T, Attributes.getParamAlignment(I).valueOrOne(), Layout, Passed);
      if (!Value) {
        refuse(Place, "a struct that is passed here cannot be told from another of its name and size; give it a tag of its own");
        continue;
      }
      // No prototype shows whether a variadic argument ends up in native code.
      if (I >= Fixed && !Value->Flaw.empty())
        refuse(Place, "a variadic argument is not portable with " + Value->Flaw);
      AttrBuilder New(Context);
      Type *Bytes = bytesType(Context, Layout.getTypeAllocSize(T));
      In ? New.addByValAttr(Bytes) : New.addStructRetAttr(Bytes);
      // A result without a shape stays in memory. An object of C++ may know its own address.
      if (In || !Value->IsCxx)
        New.addAttribute(ShapeAttribute, utostr(Value->Form.Bits));
      Attributes = Attributes.addParamAttributes(Context, I, New);
    }
    return Attributes;
  }

  // The macro va_arg ends its call with a sample of the type, and leaves room before it for the sample's shape.
  void shapeVariadicRead(CallBase &Call) {
    constexpr unsigned Sample = 5;
    uint32_t Bits = 0;
    if (Call.arg_size() > Sample) {
      Type *T = Call.getArgOperand(Sample)->getType();
      uint32_t Size = cast<ConstantInt>(Call.getArgOperand(2))->getZExtValue();
      if (Attribute Known = Call.getParamAttr(Sample, ShapeAttribute); Known.isValid())
        Known.getValueAsString().getAsInteger(10, Bits);
      else if (T->isFP128Ty())
        Bits = Shape::LongDouble;
      else if (T->isVectorTy())
        refuse(place(Call), "a vector is not portable as a variadic argument");
      else if (T->isFloatingPointTy())
        Bits = 1 << Shape::FloatShift | Size << Shape::UniformShift | Size << Shape::AlignShift;
      else
        Bits = (Size > 8 ? 3 : 1) << Shape::IntegerShift | (Size & 0xff) << Shape::AlignShift;
    }
    IRBuilder<> B(&Call);
    SmallVector<Value *> Arguments(Call.arg_begin(), Call.arg_begin() + Sample - 1);
    Arguments.push_back(B.getInt32(Bits));
    auto *Fixed = FunctionType::get(B.getVoidTy(), Call.getFunctionType()->params(), false);
    B.CreateCall(M.getOrInsertFunction("__sotrim_read_variadic", Fixed), Arguments);
    Call.eraseFromParent();
  }

  // For each parameter of one byte, apart from _Bool: 'c' for char, or else 's' or 'u' by its sign.
  static std::string byteParameters(const DISubroutineType *Signature, bool OfResult) {
    std::string Kinds;
    for (unsigned I = !OfResult; I < (OfResult ? 1 : Signature->getTypeArray().size()); ++I) {
      auto *Basic = dyn_cast_or_null<DIBasicType>(bare(Signature->getTypeArray()[I]));
      if (Basic && Basic->getSizeInBits() == 8 && Basic->getEncoding() != dwarf::DW_ATE_boolean)
        Kinds += Basic->getName() == "char" ? 'c' : Basic->getEncoding() == dwarf::DW_ATE_signed_char ? 's' : 'u';
    }
    return Kinds;
  }

  void markChars(CallBase &Call) {
    std::vector<unsigned> Bytes;
    std::string Signs;
    for (unsigned I = 0; I < Call.arg_size(); ++I) {
      Type *T = Call.getArgOperand(I)->getType();
      bool IsSigned = Call.paramHasAttr(I, Attribute::SExt);
      if (T->isIntegerTy(1))
        Call.addParamAttr(I, Attribute::ZExt);
      if (T->isIntegerTy(8) && (IsSigned || Call.paramHasAttr(I, Attribute::ZExt))) {
        Bytes.push_back(I);
        Signs += IsSigned ? 's' : 'u';
      }
    }
    if (Bytes.empty() || isMangled(Call.getCalledOperand()->getName()))
      return;
    Function *Callee = Call.getCalledFunction();
    std::vector<const DISubroutineType *> Signatures;
    if (Callee && Callee->getSubprogram())
      Signatures = {Callee->getSubprogram()->getType()};
    else
      Signatures = Source.pointerSignatures();
    std::set<std::string> Any, SameCount;
    for (const DISubroutineType *Signature : Signatures) {
      std::string Kinds = byteParameters(Signature, false), Signed = Kinds;
      std::replace(Signed.begin(), Signed.end(), 'c', J.flag("signed_char") ? 's' : 'u');
      if (Signed != Signs)
        continue;
      Any.insert(Kinds);
      if (!IsLowered && !Call.getFunctionType()->isVarArg() &&
          Signature->getTypeArray().size() - 1 == Call.arg_size() - Call.hasStructRetAttr())
        SameCount.insert(Kinds);
    }
    const std::set<std::string> &Fitting = SameCount.empty() ? Any : SameCount;
    // On i386 a signed char is extended as char is.
    if (Fitting.size() > 1 && !(IsLowered && J.flag("signed_char")))
      refuse(place(Call), "ARM passes char otherwise than signed char, and this call through a pointer may take either");
    for (size_t I = 0; Fitting.size() == 1 && I < Bytes.size(); ++I)
      if ((*Fitting.begin())[I] == 'c')
        Call.addParamAttr(Bytes[I], Attribute::get(Context, CharAttribute));
  }

  void markChars(Function &F) {
    if (F.getReturnType()->isIntegerTy(1))
      F.addRetAttr(Attribute::ZExt);
    if (F.getSubprogram() && F.getReturnType()->isIntegerTy(8) && byteParameters(F.getSubprogram()->getType(), true) == "c")
      F.addRetAttr(Attribute::get(Context, CharAttribute));
  }

  static std::string firstUse(const Value &V, const Module &M) {
    for (const User *U : V.users()) {
      if (auto *I = dyn_cast<Instruction>(U))
        return place(*I);
      SmallVector<DIGlobalVariableExpression *> Info;
      if (auto *Variable = dyn_cast<GlobalVariable>(U))
        Variable->getDebugInfo(Info);
      if (!Info.empty())
        return place(Info[0]->getVariable()->getFilename(), Info[0]->getVariable()->getLine());
      if (!isa<GlobalValue>(U))
        return firstUse(*U, M);
    }
    return printable(M.getSourceFileName());
  }

  json::Array describeSymbols() {
    json::Array All;
    for (GlobalValue &Symbol : M.global_values()) {
      if (Symbol.hasLocalLinkage() || Symbol.getName().starts_with("llvm."))
        continue;
      Reach Out;
      bool Defined = !Symbol.isDeclarationForLinker(), Typed = false;
      std::string Place = firstUse(Symbol, M);
      GlobalObject *Object = Symbol.getAliaseeObject();
      if (auto *F = dyn_cast_or_null<Function>(Object); F && F->getSubprogram()) {
        if (!isMangled(Symbol.getName()))
          Source.reach(F->getSubprogram()->getType(), Types::Use::Value, Out);
        Typed = !F->isVarArg();
        Place = Defined ? place(*F) : Place;
      } else if (auto *Variable = dyn_cast_or_null<GlobalVariable>(Object)) {
        SmallVector<DIGlobalVariableExpression *> Info;
        Variable->getDebugInfo(Info);
        Type *T = Variable->getValueType();
        while (T->isArrayTy())
          T = T->getArrayElementType();
        for (const DICompositeType *Record : Source.recordsOf(T, Layout))
          Source.reach(Record, Types::Use::Member, Out);
        if (Reach Unused; T->isStructTy() && T->isSized() && Info.empty())
          if (std::optional<ByValue> Value = Source.byValue(T, Align(1), Layout, Unused); Value && Value->IsCxx)
            Out.Flaws.insert(printable(CxxFlaw + "of " + Symbol.getName()));
        if (T->isFP128Ty())
          Out.Flaws.insert("a long double in memory");
        Typed = !Info.empty() || T->isIntegerTy() || T->isFloatingPointTy();
        if (!Info.empty()) {
          const DIGlobalVariable *Described = Info[0]->getVariable();
          Source.reach(Described->getType(), Types::Use::Member, Out);
          Place = place(Described->getFilename(), Described->getLine());
        }
      }
      All.push_back(json::Object{{"name", printable(Symbol.getName())},
                                 {"defined", Defined},
                                 {"weak", Symbol.isWeakForLinker()},
                                 {"hidden", Symbol.hasHiddenVisibility()},
                                 {"variable", isa_and_nonnull<GlobalVariable>(Object)},
                                 {"typed", Typed},
                                 {"place", Place},
                                 {"reach", Out.toJSON()}});
    }
    return All;
  }

  void forgetTarget() {
    AttributeMask Gone;
    for (StringRef Name : {"target-cpu", "target-features", "tune-cpu", "frame-pointer", "no-prototype",
                           "min-legal-vector-width", "no-builtin-modfl", "no-builtin-frexpl", "no-builtin-sincosl"})
      Gone.addAttribute(Name);
    Gone.addAttribute(Attribute::UWTable);
    for (Function &F : M)
      F.removeFnAttrs(Gone);
    for (CallBase *Call : callsOf(M))
      Call->removeFnAttrs(Gone);
    if (!J.flag("strict_aliasing"))
      for (Function &F : M)
        for (Instruction &I : instructions(F))
          for (unsigned Kind : {LLVMContext::MD_tbaa, LLVMContext::MD_tbaa_struct})
            I.setMetadata(Kind, nullptr);
    for (GlobalValue &Symbol : M.global_values())
      Symbol.setDSOLocal(Symbol.isImplicitDSOLocal());
    for (StringRef Name : {"llvm.ident", "llvm.module.flags", "llvm.errno.tbaa"})
      if (NamedMDNode *Node = M.getNamedMetadata(Name))
        Node->eraseFromParent();
    if (J.flag("debug")) {
      M.addModuleFlag(Module::Max, "Dwarf Version", 5);
      M.addModuleFlag(Module::Warning, "Debug Info Version", DEBUG_METADATA_VERSION);
    } else {
      StripDebugInfo(M);
    }
    // An unknown system has no optional library functions for the optimiser to call.
    M.setTargetTriple(Triple("unknown-unknown-unknown"));
    M.setDataLayout(IsLowered                        ? "e-p:32:32-i128:128-f64:32:64-n32-S128"
                    : Layout.getPointerSize() == 4 ? "e-p:32:32-i64:64-i128:128-n32-S128"
                                                   : "e-i64:64-i128:128-n32:64-S128");
  }

public:
  Preparer(Job &J, Module &M)
      : J(J), M(M), Context(M.getContext()), Layout(M.getDataLayout()), Source(M, J.flag("cxx")),
        IsLowered(!M.getTargetTriple().isWasm()) {}

  void run() {
    if (GlobalAlias *Alias = M.getNamedAlias("__main_void"))
      Alias->eraseFromParent();
    if (Function *Main = M.getFunction("__main_argc_argv"))
      Main->setName("main");
    J.Reply["records"] = Source.describeRecords(M);
    J.Reply["wide_alignment"] = Source.hasWideAlignment();
    if (J.flag("layouts_only"))
      return;

    for (Function &F : M) {
      if (F.getCallingConv() != CallingConv::C || F.hasFnAttribute(Attribute::Naked))
        refuse(place(F), "naked functions and calling conventions are not portable");
      for (Instruction &I : make_early_inc_range(instructions(F))) {
        refuseUnportable(I);
        findThrownPointer(I);
        callLibm(I);
      }
    }
    if (!IsLowered && Layout.getPointerSize() == 4)
      StructResults(J, M, Source).restore();
    for (Function &F : M) {
      // Each call states its own shapes, so a declaration needs none.
      if (F.isDeclaration() && !IsLowered && !F.isIntrinsic())
        for (unsigned I = 0; I < F.arg_size(); ++I)
          F.removeParamAttrs(I, AttributeMask().addAttribute(Attribute::ByVal).addAttribute(Attribute::StructRet));
      if (F.isDeclaration())
        continue;
      if (!IsLowered)
        F.setAttributes(withShapes(F.getAttributes(), F.arg_size(), F.arg_size(), place(F)));
      markChars(F);
    }
    for (CallBase *Call : callsOf(M)) {
      if (!IsLowered) {
        refusePackedScalars(*Call);
        unsigned Fixed = Call->getFunctionType()->getNumParams();
        Call->setAttributes(withShapes(Call->getAttributes(), Call->arg_size(), Fixed, place(*Call)));
      }
      if (Call->getCalledOperand()->getName() == "__sotrim_va_arg")
        shapeVariadicRead(*Call);
      else
        markChars(*Call);
    }
    if (Function *Marker = M.getFunction("__sotrim_va_arg"); Marker && Marker->use_empty())
      Marker->eraseFromParent();
    J.Reply["symbols"] = describeSymbols();
    J.Reply["by_value"] = json::Array(Passed.Records);
    forgetTarget();
    if (J.Errors.empty())
      J.runPasses(M, "coro-early,function(lower-expect,simplifycfg,sroa,early-cse),strip-dead-prototypes");
  }
};
