#include "inlining.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Analysis/InlineCost.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace {

// The caller's frame grows by this much, and the caller may be recursive.
constexpr uint64_t MostStackBytes = 256;

// Whether it may clear a secret that is the caller's. Once inlined it could be seen to be dead, and go.
bool mayWipe(const Instruction &I) {
  const Value *Cleared;
  if (auto *Fill = dyn_cast<MemSetInst>(&I)) {
    Cleared = Fill->getDest();
  } else if (auto *Store = dyn_cast<StoreInst>(&I)) {
    auto *Stored = dyn_cast<Constant>(Store->getValueOperand());
    if (!Stored || !Stored->isNullValue() || Stored->getType()->isPointerTy())
      return false;
    Cleared = Store->getPointerOperand();
  } else {
    return false;
  }
  return !isa<AllocaInst, GlobalVariable>(getUnderlyingObject(Cleared));
}

// An upper bound of what a call passes on the stack.
uint64_t argumentBytes(const CallBase &Call) {
  uint64_t Bytes = 0;
  for (auto [Number, Argument] : enumerate(Call.args())) {
    Type *Passed = Call.isByValArgument(Number) ? Call.getParamByValType(Number) : Argument->getType();
    Bytes += Passed->isSized() ? Call.getDataLayout().getTypeAllocSize(Passed).getKnownMinValue() : 0;
  }
  return Bytes;
}

// LLVM has no rule for most of the attributes that harden a function, so its code would take on the caller's.
bool areBuiltAlike(const Function &One, const Function &Other) {
  auto Agrees = [&](Attribute Given) {
    if (Given.isStringAttribute()) {
      StringRef Name = Given.getKindAsString();
      return Name == "min-legal-vector-width" || One.getFnAttribute(Name) == Other.getFnAttribute(Name);
    }
    Attribute::AttrKind Kind = Given.getKindAsEnum();
    std::array Hardening{
        Attribute::StackProtect, Attribute::StackProtectStrong, Attribute::StackProtectReq, Attribute::FnRetThunkExtern,
        Attribute::UWTable,      Attribute::NoRedZone,          Attribute::StackAlignment,  Attribute::NoCfCheck};
    return !is_contained(Hardening, Kind) || One.getFnAttribute(Kind) == Other.getFnAttribute(Kind);
  };
  return all_of(One.getAttributes().getFnAttrs(), Agrees) && all_of(Other.getAttributes().getFnAttrs(), Agrees);
}

// Whether this is a call that code generation may turn into a jump. A cycle of those runs in constant stack space.
bool mayBecomeJump(const Instruction &I) {
  constexpr unsigned FarthestReturn = 32;
  auto *Call = dyn_cast<CallInst>(&I);
  if (!Call || !Call->isTailCall() || isa<IntrinsicInst>(Call))
    return false;
  const Instruction *Next = Call->getNextNode();
  for (unsigned Distance = 0; Distance < FarthestReturn; ++Distance) {
    if (isa<ReturnInst>(Next))
      return true;
    bool HasEffect = (Next->mayHaveSideEffects() || isa<CallBase>(Next)) && !isa<IntrinsicInst>(Next);
    bool IsResult = isa<BinaryOperator, LoadInst>(Next) && any_of(Next->users(), IsaPred<ReturnInst>);
    if (HasEffect || IsResult)
      return false;
    if (!Next->isTerminator())
      Next = Next->getNextNode();
    else if (const BasicBlock *Onward = Next->getParent()->getUniqueSuccessor())
      Next = &Onward->front();
    else
      return false;
  }
  return true;
}

} // namespace

std::optional<Inlinable> Inlinable::examine(Function &Callee) {
  // LLVM would inline an export that another library can replace, but a program may count on the calls that it left.
  bool IsFinal = Callee.isDSOLocal() || Callee.hasLinkOnceODRLinkage() || Callee.hasWeakODRLinkage();
  if (!IsFinal || Callee.isVarArg() || Callee.hasFnAttribute(Attribute::Cold) || !isInlineViable(Callee).isSuccess())
    return std::nullopt;
  const DataLayout &Layout = Callee.getDataLayout();
  uint64_t Locals = 0, Arguments = 0;
  for (const Argument &Parameter : Callee.args())
    Locals += Parameter.getPassPointeeByValueCopySize(Layout);
  bool HasJump = false;
  for (const Instruction &I : instructions(Callee)) {
    if (mayWipe(I))
      return std::nullopt;
    HasJump |= mayBecomeJump(I);
    if (auto *Call = dyn_cast<CallBase>(&I)) {
      if (Call->cannotDuplicate() || Call->isConvergent())
        return std::nullopt;
      Arguments = std::max(Arguments, argumentBytes(*Call));
    } else if (auto *Local = dyn_cast<AllocaInst>(&I)) {
      // On x86, a function that realigns its stack makes no tail call.
      if (Local->getAlign() > Layout.getStackAlignment().valueOrOne())
        return std::nullopt;
      Locals += Local->getAllocationSize(Layout)->getKnownMinValue();
    }
  }
  Inlinable Found;
  Found.Callee = &Callee;
  Found.StackBytes = Locals + Arguments;
  // Inlining puts a join, or the end of a local's life, between the call and the caller's return.
  Found.MayLoseJump = HasJump && (Callee.size() > 1 || Locals > 0);
  if (Found.StackBytes > MostStackBytes)
    return std::nullopt;
  return Found;
}

bool Inlinable::fits(CallBase &Call, TargetMachine &Machine, const TargetLibraryInfoImpl &Library) const {
  const Function &Caller = *Call.getFunction();
  if (Call.cannotMerge() || Call.getCallingConv() != Callee->getCallingConv() || !areBuiltAlike(Caller, *Callee) ||
      (MayLoseJump && mayBecomeJump(Call)) ||
      StackBytes > Caller.getFnAttributeAsParsedInteger("inline-max-stacksize", MostStackBytes))
    return false;
  TargetTransformInfo Target = Machine.getTargetTransformInfo(*Callee);
  std::optional<TargetLibraryInfo> Known;
  auto LibraryOf = [&](Function &F) -> const TargetLibraryInfo & { return Known.emplace(Library, &F); };
  // It has an answer only if the call must stay, or if LLVM was to inline it and could not.
  return !getAttributeBasedInliningDecision(Call, Callee, Target, LibraryOf);
}

bool inlineCalls(Function &Caller, const Function &Callee) {
  SmallVector<CallBase *> Calls;
  for (Instruction &I : instructions(Caller))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->getCalledFunction() == &Callee)
      Calls.push_back(Call);
  return all_of(Calls, [](CallBase *Call) {
    InlineFunctionInfo Info;
    return InlineFunction(*Call, Info, /*MergeAttributes=*/true).isSuccess();
  });
}

void simplify(Function &F, TargetMachine &Machine) {
  constexpr char Pipeline[] = "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,jump-threading,"
                              "correlated-propagation,simplifycfg,gvn,dse,instcombine<no-verify-fixpoint>,"
                              "simplifycfg<hoist-common-insts;sink-common-insts>";
  LLVMPassBuilderOptionsRef Options = LLVMCreatePassBuilderOptions();
  cantFail(
      unwrap(LLVMRunPassesOnFunction(wrap(&F), Pipeline, reinterpret_cast<LLVMTargetMachineRef>(&Machine), Options)));
  LLVMDisposePassBuilderOptions(Options);
}
