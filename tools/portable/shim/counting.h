// Counts how often a library's code runs, and compiles by such counts.
//
// LLVM places the counters, on few edges from which the other counts follow, and reads them back. Both times it sees the
// module at the same stage, before anything is inlined by its cost.

#pragma once

#include "common.h"

#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/ProfileData/InstrProfWriter.h>
#include <llvm/Support/CommandLine.h>

// The code that is compiled for speed runs this share of all instructions.
constexpr double HotShare = 0.99;
// A function of one block with no more instructions than this is no larger than a call to it.
constexpr unsigned TrivialInstructions = 6;

// It holds until the next job.
inline void setOption(StringRef Name, StringRef Value) { cl::getRegisteredOptions().lookup(Name)->addOccurrence(0, Name, Value); }

// A counter in each accessor would take more time than the accessor.
inline void prepareForCounts(Job &J, Module &M, TargetMachine &Machine) {
  for (Function &F : M)
    if (F.size() == 1 && F.hasLocalLinkage() && !F.hasFnAttribute(Attribute::NoInline) &&
        F.getInstructionCount() <= TrivialInstructions)
      F.addFnAttr(Attribute::AlwaysInline);
  J.runPasses(M, "name-anon-globals,always-inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg),globaldce",
              &Machine);
  // The values that calls and copies see would need LLVM's own runtime.
  setOption("disable-vp", "true");
}

inline json::Object describeCounted(StringRef Name, uint64_t Hash, uint64_t Counters) {
  return json::Object{{"name", printable(Name)}, {"hash", Hash}, {"counts", json::Array(std::vector<int>(Counters))}};
}

// The additions are not atomic. Threads may lose a few counts, but no loop waits for a lock.
inline void addCounters(Job &J, Module &M, TargetMachine &Machine) {
  prepareForCounts(J, M, Machine);
  J.runPasses(M, "pgo-instr-gen", &Machine);
  Type *Counter = Type::getInt64Ty(M.getContext());
  auto *Counters = cast<GlobalVariable>(M.getOrInsertGlobal("__sotrim_counters", ArrayType::get(Counter, 0)));
  Counters->setVisibility(GlobalValue::HiddenVisibility);
  Counters->setAlignment(Align(8));

  json::Array Counted;
  DenseMap<GlobalVariable *, uint64_t> FirstCounter;
  uint64_t Total = 0;
  for (Function &F : M) {
    // What the source says of a function's effects no longer holds.
    if (!F.isDeclaration())
      F.removeFnAttr(Attribute::Memory);
    for (Instruction &I : make_early_inc_range(instructions(F))) {
      if (auto *Call = dyn_cast<CallBase>(&I); Call && !Call->getIntrinsicID())
        Call->removeFnAttr(Attribute::Memory);
      auto *Increment = dyn_cast<InstrProfIncrementInst>(&I);
      if (!Increment)
        continue;
      auto [First, IsNew] = FirstCounter.try_emplace(Increment->getName(), Total);
      if (IsNew) {
        uint64_t Count = Increment->getNumCounters()->getZExtValue();
        Counted.push_back(describeCounted(getPGOFuncNameVarInitializer(Increment->getName()), Increment->getHash()->getZExtValue(), Count));
        Total += Count;
      }
      IRBuilder<> B(Increment);
      Value *Place = B.CreateConstGEP1_64(Counter, Counters, First->second + Increment->getIndex()->getZExtValue());
      B.CreateAlignedStore(B.CreateAdd(B.CreateAlignedLoad(Counter, Place, Align(8)), Increment->getStep()), Place, Align(8));
      Increment->eraseFromParent();
    }
  }
  for (auto &[Name, First] : FirstCounter)
    Name->eraseFromParent();
  for (StringRef Name : {"__llvm_profile_raw_version", "__llvm_profile_filename"})
    if (GlobalVariable *Marker = M.getNamedGlobal(Name)) {
      removeFromUsedLists(M, [&](Constant *C) { return C == Marker; });
      Marker->removeDeadConstantUsers();
      Marker->eraseFromParent();
    }
  J.Reply["counted"] = std::move(Counted);
}

// LLVM reads counts only from a file in its own format.
inline void writeCounts(Job &J, const json::Array &Functions, StringRef Path) {
  InstrProfWriter Writer;
  cantFail(Writer.mergeProfileKind(InstrProfKind::IRInstrumentation));
  for (const json::Value &Entry : Functions) {
    const json::Object &Function = *Entry.getAsObject();
    std::vector<uint64_t> Counts;
    // LLVM gives the very largest counts a meaning of their own.
    for (const json::Value &Count : *Function.getArray("counts"))
      Counts.push_back(std::min<uint64_t>(*Count.getAsUINT64(), 1ULL << 56));
    if (!Counts.empty())
      Writer.addRecord({*Function.getString("name"), *Function.get("hash")->getAsUINT64(), std::move(Counts)}, consumeError);
  }
  std::error_code Failure;
  raw_fd_ostream File(Path, Failure);
  if (Error E = Failure ? errorCodeToError(Failure) : Writer.write(File))
    J.fail(Path + ": " + toString(std::move(E)));
}

inline double instructionsRun(Function &F) {
  DominatorTree Dominators(F);
  LoopInfo Loops(Dominators);
  BranchProbabilityInfo Branches(F, Loops);
  BlockFrequencyInfo Blocks(F, Branches, Loops);
  double Sum = 0;
  for (BasicBlock &Block : F)
    Sum += double(Blocks.getBlockProfileCount(&Block).value_or(0)) * Block.size();
  return Sum;
}

// Takes functions for speed by how often they run for their size, and the rest for size.
inline void chooseGoals(Module &M) {
  std::vector<std::pair<Function *, double>> Runs;
  double Total = 0;
  for (Function &F : M)
    if (!F.isDeclaration() && !F.hasOptNone())
      Total += Runs.emplace_back(&F, instructionsRun(F)).second;
  auto Density = [](auto &Entry) { return Entry.second / Entry.first->getInstructionCount(); };
  std::vector<std::pair<double, size_t>> Order;
  for (auto [Index, Entry] : enumerate(Runs))
    Order.emplace_back(-Density(Entry), Index);
  llvm::sort(Order);
  double Covered = 0;
  for (auto [Unused, Index] : Order) {
    auto [F, Run] = Runs[Index];
    bool IsHot = Covered < HotShare * Total;
    Covered += Run;
    for (auto Kind : {Attribute::OptimizeForSize, Attribute::MinSize})
      IsHot ? F->removeFnAttr(Kind) : F->addFnAttr(Kind);
    // A link for size leaves such a function as it is.
    IsHot ? F->addFnAttr(Attribute::Hot) : F->removeFnAttr(Attribute::Hot);
    if (IsHot)
      F->removeFnAttr(Attribute::Cold);
  }
}

inline void followCounts(Job &J, Module &M, TargetMachine &Machine, const json::Object &Profile) {
  StringRef Path = *Profile.getString("scratch");
  prepareForCounts(J, M, Machine);
  writeCounts(J, *Profile.getArray("counts"), Path);
  if (!J.Errors.empty())
    return;
  setOption("pgo-test-profile-file", Path);
  J.runPasses(M, "pgo-instr-use", &Machine);
  json::Array Counted;
  for (Function &F : M)
    if (F.getEntryCount())
      Counted.push_back(describeCounted(F.getName(), 0, 0));
  J.Reply["counted"] = std::move(Counted);
  chooseGoals(M);
  for (const json::Value &Option : *Profile.getArray("options"))
    std::apply(setOption, Option.getAsString()->drop_front().split('='));
}

// The pipeline for size rotates, vectorises and unrolls no loop, so the hot functions make up for that afterwards.
inline void speedUpHotLoops(Job &J, Module &M, TargetMachine &Machine) {
  constexpr StringLiteral Passes = "loop-mssa(loop-rotate<header-duplication>,licm),loop(indvars),loop-vectorize,slp-vectorizer,"
                                   "instcombine<no-verify-fixpoint>,loop-unroll<O2>,simplifycfg";
  for (Function &F : M)
    if (!F.isDeclaration() && F.hasFnAttribute(Attribute::Hot))
      J.runPasses(F, Passes, &Machine);
}
