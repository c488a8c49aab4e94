// Decides by the real size of the code which calls to inline, after LLVM has decided by its estimates.
//
// LLVM's inliner counts instructions of IR. It sees neither the copies and saves around a call, nor that inlining a
// function's last few calls lets it go. So each caller is compiled on trial with a callee inlined, and without.
//
// A size cannot make code wrong: inlining.h alone says which calls may be inlined.

#include "calls.h"
#include "inlining.h"
#include "trials.h"

#include <llvm-c/TargetMachine.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/StructuralHash.h>

using namespace llvm;

namespace {

// These are in instructions of IR. The first bounds the time of all trials, at a few seconds.
constexpr uint64_t MostWork = 80000;
constexpr unsigned LongestCaller = 600;
// A function is tried if it is little more than a call, or if it can go and little of it would be copied.
constexpr unsigned LongestThatStays = 8, LikeACall = 6, MostCopied = 40;
// In bytes. A smaller gain is as likely to be lost once registers are chosen again and code is shared.
constexpr int64_t LeastGain = 3;

bool mayChange(const Function &F) {
  auto IsLabel = [](const BasicBlock &Block) { return Block.hasAddressTaken(); };
  return isOrdinary(F) && !F.hasSection() && !F.hasPrefixData() && !F.hasAvailableExternallyLinkage() &&
         !F.hasFnAttribute(Attribute::Hot) && none_of(F, IsLabel);
}

// A large switch or phi takes as long to compile as many instructions.
unsigned length(const Function &F) {
  constexpr unsigned UsualOperands = 6;
  unsigned Length = 0;
  for (const Instruction &I : instructions(F))
    Length += 1 + std::max(I.getNumOperands(), UsualOperands) - UsualOperands;
  return Length;
}

// A function that may change.
struct Subject {
  unsigned Length;
  // How many functions have the same body. They would fold into one, so each has only a share in its bytes.
  int64_t Equals;
};

struct Candidate {
  Function *Callee;
  SmallVector<Function *> Callers;
  // Whether it goes once these have inlined it.
  bool CanGo;
  // How many instructions its trials compile.
  uint64_t Work = 0;
  int64_t Gain = 0;
};

class Chooser {
public:
  Chooser(Module &M, TargetMachine &Machine) : M(M), Machine(Machine), Library(M.getTargetTriple()) {
    MapVector<stable_hash, SmallVector<Function *, 1>> ByBody;
    for (Function &F : M)
      if (mayChange(F))
        ByBody[StructuralHash(F, /*DetailedHash=*/true) >> 1].push_back(&F);
    for (const auto &Equal : make_second_range(ByBody))
      for (Function *F : Equal)
        Subjects[F] = {length(*F), int64_t(Equal.size())};
  }

  void run(bool Always, Workers Pool) {
    planTrials();
    if (!Always && !Trials.empty()) {
      Sizes = compileOnTrial(M, Trials, Machine.getOptLevel(), Pool);
      for (Candidate &Each : Candidates)
        keepWhatPays(Each);
    }
    for (Function *F : inlineCandidates())
      simplify(*F, Machine);
    for (const Candidate &Each : Candidates)
      if (Each.CanGo && Each.Callee->use_empty())
        Each.Callee->eraseFromParent();
  }

private:
  Module &M;
  TargetMachine &Machine;
  TargetLibraryInfoImpl Library;
  MapVector<Function *, Subject> Subjects;
  std::vector<Candidate> Candidates;

  std::vector<Trial> Trials;
  DenseMap<std::pair<Function *, Function *>, size_t> Numbers;
  uint64_t Work = 0;
  std::vector<std::optional<int64_t>> Sizes;

  void addTrial(Function *Of, Function *Inlined = nullptr) {
    if (Numbers.try_emplace({Of, Inlined}, Trials.size()).second) {
      Trials.push_back({Of, Inlined});
      Work += Subjects.lookup(Of).Length + Subjects.lookup(Inlined).Length;
    }
  }

  std::optional<int64_t> size(Function *Of, Function *Inlined = nullptr) const {
    return Sizes[Numbers.at({Of, Inlined})];
  }

  std::optional<Candidate> examine(Function &Callee, unsigned Length) {
    std::optional<Inlinable> Body = Inlinable::examine(Callee);
    if (!Body)
      return std::nullopt;
    Candidate Found{&Callee, {}, Callee.hasLocalLinkage() && !Callee.hasComdat()};
    // A caller inlines all its calls or none.
    MapVector<Function *, bool> MayInline;
    uint64_t Calls = 0;
    for (Use &Each : Callee.uses()) {
      auto *Call = dyn_cast<CallBase>(Each.getUser());
      if (!Call || !Call->isCallee(&Each) || Call->getCalledFunction() != &Callee) {
        Found.CanGo = false;
        continue;
      }
      ++Calls;
      MayInline.try_emplace(Call->getFunction(), true).first->second &= Body->fits(*Call, Machine, Library);
    }
    for (auto [Caller, May] : MayInline) {
      auto Known = Subjects.find(Caller);
      if (May && Known != Subjects.end() && Known->second.Length <= LongestCaller) {
        Found.Callers.push_back(Caller);
        Found.Work += Known->second.Length + Length;
      } else {
        Found.CanGo = false;
      }
    }
    if (Found.Callers.empty())
      return std::nullopt;
    bool CopiesLittle = (Calls - 1) * (std::max(Length, LikeACall) - LikeACall) <= MostCopied;
    if (Length > LongestThatStays && !(Found.CanGo && CopiesLittle))
      return std::nullopt;
    // The order of uses is an accident of how the module was read.
    sort(Found.Callers, [&](Function *A, Function *B) { return Subjects.find(A) < Subjects.find(B); });
    return Found;
  }

  // A cheap trial gains about as much as a dear one, so it comes first.
  void planTrials() {
    std::vector<Candidate> All;
    for (auto [Callee, Known] : Subjects)
      if (std::optional<Candidate> Found = examine(*Callee, Known.Length))
        All.push_back(std::move(*Found));
    stable_sort(All, [](const Candidate &A, const Candidate &B) { return A.Work < B.Work; });
    for (Candidate &Each : All) {
      if (Work + Each.Work > MostWork)
        break;
      addTrial(Each.Callee);
      for (Function *Caller : Each.Callers) {
        addTrial(Caller);
        addTrial(Caller, Each.Callee);
      }
      Candidates.push_back(std::move(Each));
    }
  }

  // Leaves all callers, if the callee then goes and that gains most. Otherwise it leaves those that shrink.
  void keepWhatPays(Candidate &Each) const {
    SmallVector<Function *> Shrinking;
    int64_t InAll = size(Each.Callee).value_or(0) / Subjects.lookup(Each.Callee).Equals, InSome = 0;
    for (Function *Caller : Each.Callers) {
      std::optional<int64_t> Before = size(Caller), After = size(Caller, Each.Callee);
      if (!Before || !After) {
        Each.CanGo = false;
        continue;
      }
      int64_t Gain = *Before - *After;
      InAll += Gain / Subjects.lookup(Caller).Equals;
      if (Gain >= LeastGain) {
        Shrinking.push_back(Caller);
        InSome += Gain;
      }
    }
    if (Each.CanGo && InAll >= std::max(InSome, LeastGain)) {
      Each.Gain = InAll;
    } else {
      Each.Gain = InSome;
      Each.Callers = std::move(Shrinking);
    }
  }

  // Returns the callers. One that has changed is no longer what was tried, so none both inlines and is inlined.
  SetVector<Function *> inlineCandidates() {
    stable_sort(Candidates, [](const Candidate &A, const Candidate &B) { return A.Gain > B.Gain; });
    SetVector<Function *> Changed;
    DenseSet<const Function *> Inlined;
    for (const Candidate &Each : Candidates) {
      auto IsInlined = [&](const Function *Caller) { return Inlined.contains(Caller); };
      if (Each.Callers.empty() || Changed.contains(Each.Callee) || any_of(Each.Callers, IsInlined))
        continue;
      Inlined.insert(Each.Callee);
      for (Function *Caller : Each.Callers) {
        inlineCalls(*Caller, *Each.Callee);
        Changed.insert(Caller);
      }
    }
    return Changed;
  }
};

} // namespace

// With Always, it inlines whatever it would have tried.
extern "C" void sotrim_inline_by_size(LLVMModuleRef Handle, LLVMTargetMachineRef Machine, bool Always, size_t Threads,
                                      decltype(Workers::Run) Run) {
  Chooser(*unwrap(Handle), *reinterpret_cast<TargetMachine *>(Machine)).run(Always, {Threads, Run});
}
