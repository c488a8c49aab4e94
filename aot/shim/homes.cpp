// Describes a module's calls for the choice of homes, says which arguments may have one, and records the choice.

#include "homes.h"
#include "shim.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

extern "C" void sotrim_runtime_calls(Text TargetTriple, void *Sink, OnText OnName);

constexpr uint32_t None = ~0u;
constexpr unsigned MostSlots = 8;
// Past this much work on one function, its other values are left out of the estimate.
constexpr size_t MostSteps = 1 << 20;

struct CallShape {
  uint32_t Callee;
  uint32_t Arguments[MostSlots];
  bool IsTail;
};

struct ValueShape {
  uint32_t Slot;
  bool IsResult, StartsVariable;
  const uint32_t *LivesAcross;
  size_t LivesAcrossCount;
};

struct FunctionShape {
  uint8_t Movable;
  bool HasUnseenCallers;
  const CallShape *Calls;
  size_t CallCount;
  const ValueShape *Values;
  size_t ValueCount;
};

namespace {

// The functions that assembly or code generation may call by name, unseen.
StringSet<> calledByName(const Module &M) {
  StringSet<> Names;
  auto Insert = [](void *Sink, Text Name) { static_cast<StringSet<> *>(Sink)->insert(Name.ref()); };
  sotrim_runtime_calls(StringRef(M.getTargetTriple().str()), &Names, Insert);
  auto InsertWords = [&](StringRef Assembly) {
    auto IsInName = [](char C) { return isAlnum(C) || C == '_'; };
    while (!(Assembly = Assembly.drop_until(IsInName)).empty()) {
      Names.insert(Assembly.take_while(IsInName));
      Assembly = Assembly.drop_while(IsInName);
    }
  };
  InsertWords(M.getModuleInlineAsm());
  for (const Function &F : M)
    for (const Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I))
        if (auto *Asm = dyn_cast<InlineAsm>(Call->getCalledOperand()))
          InsertWords(Asm->getAsmString());
  return Names;
}

// Each instance of a container's or an algorithm's template serves many objects, and is more often folded or outlined
// with its like if they all keep one convention.
bool isOfStandardLibrary(const Function &F) {
  std::array Prefixes{"_ZSt", "_ZNSt", "_ZNKSt", "_ZN9__gnu_cxx"};
  return any_of(Prefixes, [&](StringRef Prefix) { return F.getName().starts_with(Prefix); });
}

// The slots of the arguments that may have a home, as bits. Every call of the function must be in sight.
uint8_t movableSlots(const Function &F, const DenseSet<const Function *> &Ordinary, const StringSet<> &CalledByName) {
  if (!Ordinary.contains(&F) || !F.hasLocalLinkage() || F.isVarArg() || F.hasSection() || isOfStandardLibrary(F) ||
      CalledByName.contains(F.getName()))
    return 0;
  // A caller counts on finding a `returned` argument where it put it.
  if (F.getAttributes().hasAttrSomewhere(Attribute::Returned))
    return 0;
  uint8_t Slots = 0;
  for (unsigned Slot = slotCount(*F.getParent(), F.getFunctionType(), F.getAttributes()); Slot--;)
    if (F.getArg(Slot)->getType()->isPointerTy() && !F.getArg(Slot)->hasStructRetAttr())
      Slots |= 1 << Slot;
  for (const Use &U : F.uses()) {
    auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U) || Call->getFunctionType() != F.getFunctionType() ||
        Call->getCallingConv() != F.getCallingConv() || !Ordinary.contains(Call->getFunction()) ||
        Call->getAttributes().hasAttrSomewhere(Attribute::Returned) || Call->hasFnAttr("no_caller_saved_registers") ||
        Call->hasFnAttr("no_callee_saved_registers"))
      return 0;
    Slots &= (1 << slotCount(*F.getParent(), F.getFunctionType(), Call->getAttributes())) - 1;
  }
  return Slots;
}

bool becomesCall(const CallBase &Call) {
  if (auto *Memory = dyn_cast<MemIntrinsic>(&Call))
    return !isa<ConstantInt>(Memory->getLength());
  return !isa<IntrinsicInst>(Call) && !Call.isInlineAsm();
}

// Whether code generation might make it a jump. It errs towards yes.
bool mayBeTailCall(const CallBase &Call) {
  constexpr unsigned LongestWay = 64;
  if (!Call.isTailCall())
    return false;
  const Instruction *Next = Call.getNextNode();
  for (unsigned Step = 0; Step < LongestWay; ++Step)
    if (auto *Branch = dyn_cast<BranchInst>(Next); Branch && Branch->isUnconditional())
      Next = &*Branch->getSuccessor(0)->getFirstNonPHIIt();
    else if (Next->isTerminator() || (Next->mayHaveSideEffects() && !isa<IntrinsicInst>(Next)))
      return isa<ReturnInst>(Next);
    else
      Next = Next->getNextNode();
  return true;
}

// The calls of one function, in reverse postorder, and which of them each value outlives.
class Lifetimes {
public:
  std::vector<const CallBase *> Calls;
  size_t Steps = 0;

  explicit Lifetimes(const Function &F) {
    for (const BasicBlock *Block : ReversePostOrderTraversal<const Function *>(&F)) {
      uint32_t First = Calls.size();
      for (const Instruction &I : *Block)
        if (auto *Call = dyn_cast<CallBase>(&I); Call && becomesCall(*Call))
          Calls.push_back(Call);
      CallsOf[Block] = {First, Calls.size()};
    }
  }

  std::vector<uint32_t> callsOutlivedBy(const Value &V, const BasicBlock &Entry) {
    auto *Definition = dyn_cast<Instruction>(&V);
    const BasicBlock *Start = Definition ? Definition->getParent() : &Entry;
    // For each block in which it is live, its last reader there, or null if it is live to the end.
    SmallDenseMap<const BasicBlock *, const Instruction *> LiveUntil;
    SmallVector<const BasicBlock *> Pending;
    auto LiveAt = [&](const BasicBlock *Block, const Instruction *Reader) {
      auto [Known, IsNew] = LiveUntil.try_emplace(Block, Reader);
      if (IsNew && Block != Start)
        Pending.push_back(Block);
      else if (Known->second && (!Reader || Known->second->comesBefore(Reader)))
        Known->second = Reader;
    };
    for (const Use &U : V.uses())
      if (auto *Phi = dyn_cast<PHINode>(U.getUser()))
        LiveAt(Phi->getIncomingBlock(U), nullptr);
      else
        LiveAt(cast<Instruction>(U.getUser())->getParent(), cast<Instruction>(U.getUser()));
    while (!Pending.empty())
      for (const BasicBlock *Before : predecessors(Pending.pop_back_val()))
        LiveAt(Before, nullptr);

    std::vector<uint32_t> Outlived;
    for (auto [Block, Reader] : LiveUntil)
      for (auto [Call, End] = CallsOf.lookup(Block); Call < End; ++Call)
        if ((Block != Start || !Definition || Definition->comesBefore(Calls[Call])) &&
            (!Reader || Calls[Call]->comesBefore(Reader)))
          Outlived.push_back(Call);
    sort(Outlived);
    Steps += LiveUntil.size() + Outlived.size();
    return Outlived;
  }

private:
  DenseMap<const BasicBlock *, std::pair<uint32_t, uint32_t>> CallsOf;
};

// Code generation makes these anew where they are needed, in whichever register.
bool isMadeOnTheSpot(const Value *V) {
  if (auto *Address = dyn_cast<GetElementPtrInst>(V); Address && Address->hasAllConstantIndices())
    V = Address->getPointerOperand();
  return isa<Constant>(V) || isa<AllocaInst>(V);
}

void describe(const Function &F, uint8_t Movable, const DenseMap<const Function *, uint32_t> &Numbers, void *Sink,
              void (*OnFunction)(void *, const FunctionShape *)) {
  const Module &M = *F.getParent();
  Lifetimes Lives(F);
  DenseMap<const Value *, uint32_t> ValueNumbers;
  std::vector<ValueShape> Values;
  std::vector<std::vector<uint32_t>> Outlived;
  unsigned OwnSlots = slotCount(M, F.getFunctionType(), F.getAttributes());
  auto NumberOf = [&](const Value *V) {
    if (!V->getType()->isPointerTy() || isMadeOnTheSpot(V) || Lives.Steps > MostSteps)
      return None;
    auto [Known, IsNew] = ValueNumbers.try_emplace(V, Values.size());
    if (IsNew) {
      auto *Parameter = dyn_cast<Argument>(V);
      auto *Call = dyn_cast<CallBase>(V);
      const std::vector<uint32_t> &Calls = Outlived.emplace_back(Lives.callsOutlivedBy(*V, F.getEntryBlock()));
      Values.push_back({Parameter && Parameter->getArgNo() < OwnSlots ? Parameter->getArgNo() : None,
                        Call && becomesCall(*Call), any_of(V->users(), IsaPred<PHINode>), Calls.data(), Calls.size()});
    }
    return Known->second;
  };
  for (unsigned Slot = 0; Slot < OwnSlots; ++Slot)
    NumberOf(F.getArg(Slot));

  std::vector<CallShape> Calls;
  for (const CallBase *Call : Lives.Calls) {
    CallShape &Shape = Calls.emplace_back();
    const Function *Callee = Call->getCalledFunction();
    Shape.Callee = Callee && Callee->hasLocalLinkage() ? Numbers.lookup_or(Callee, None) : None;
    Shape.IsTail = mayBeTailCall(*Call);
    unsigned Slots = slotCount(M, Call->getFunctionType(), Call->getAttributes());
    for (unsigned Slot = 0; Slot < MostSlots; ++Slot)
      Shape.Arguments[Slot] = Slot < Slots ? NumberOf(Call->getArgOperand(Slot)) : None;
  }
  FunctionShape Shape{
      Movable, !F.hasLocalLinkage() || F.hasAddressTaken(), Calls.data(), Calls.size(), Values.data(), Values.size()};
  OnFunction(Sink, &Shape);
}

auto definitions(Module &M) {
  return make_filter_range(M, [](const Function &F) { return !F.isDeclaration(); });
}

} // namespace

extern "C" {

// Calls OnFunction for each function that the module defines, in order.
void sotrim_describe_calls(LLVMModuleRef Handle, void *Sink, void (*OnFunction)(void *, const FunctionShape *)) {
  Module &M = *unwrap(Handle);
  // In a larger model, a call may go through a table.
  bool CallsDirectly = M.getCodeModel().value_or(CodeModel::Small) <= CodeModel::Small;
  DenseMap<const Function *, uint32_t> Numbers;
  DenseSet<const Function *> Ordinary;
  for (const Function &F : definitions(M)) {
    Numbers.try_emplace(&F, Numbers.size());
    if (CallsDirectly && isOrdinary(F))
      Ordinary.insert(&F);
  }
  StringSet<> CalledByName = calledByName(M);
  for (const Function &F : definitions(M))
    describe(F, movableSlots(F, Ordinary, CalledByName), Numbers, Sink, OnFunction);
}

// Takes the value of the attribute for each function that the module defines.
void sotrim_give_homes(LLVMModuleRef Handle, const Text *Choices) {
  Module &M = *unwrap(Handle);
  M.setModuleFlag(Module::Max, HomesAttribute, 1);
  for (Function &F : definitions(M))
    if (StringRef Choice = Choices++->ref(); !Choice.empty())
      F.addFnAttr(HomesAttribute, Choice);
  // An epilogue restores the homes, so a tail call can only hand on what arrived in them.
  for (Function &F : definitions(M))
    for (Home Wanted : homesOf(F))
      for (User *U : F.users())
        if (auto *Call = dyn_cast<CallInst>(U)) {
          auto *Own = dyn_cast<Argument>(Call->getArgOperand(Wanted.Slot));
          if (!Own || !is_contained(homesOf(*Call->getFunction()), Home{Own->getArgNo(), Wanted.Register}))
            Call->setTailCallKind(CallInst::TCK_NoTail);
        }
}

} // extern "C"
