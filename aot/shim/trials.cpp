#include "trials.h"

#include "inlining.h"
#include "shim.h"

#include <llvm-c/TargetMachine.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Object/SymbolSize.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

extern "C" void sotrim_with_part(Text Bytes, void (*Use)(void *, LLVMModuleRef), void *Data);
extern "C" LLVMTargetMachineRef sotrim_target_machine(LLVMModuleRef Handle, uint8_t Level);

namespace {

// How trials are shared out does not depend on the number of threads, so neither do the sizes.
constexpr unsigned MostShares = 4, TrialsAShare = 100;
constexpr StringLiteral TrialPrefix = "sotrim.trial.";

// A function goes by its place in the module, since each share works on a copy.
struct Batch {
  std::string Bitcode;
  ArrayRef<Trial> Trials;
  DenseMap<const Function *, unsigned> Places;
  CodeGenOptLevel Level;
  unsigned Shares;
  std::vector<std::optional<int64_t>> Sizes;
};

// Remarks and warnings are for the real compilation to give.
struct Silence : DiagnosticHandler {
  bool handleDiagnostics(const DiagnosticInfo &) override { return true; }
};

// Leaves declarations of all but these functions. Each still binds locally if it did.
void keepOnly(Module &M, const DenseSet<const Function *> &Kept) {
  M.setModuleInlineAsm("");
  for (GlobalVariable &Variable : make_early_inc_range(M.globals())) {
    Variable.setInitializer(nullptr);
    Variable.setLinkage(GlobalValue::ExternalLinkage);
    Variable.setComdat(nullptr);
    Variable.clearMetadata();
    if (Variable.getName().starts_with("llvm.") && Variable.use_empty())
      Variable.eraseFromParent();
  }
  SmallVector<GlobalValue *> Indirect(make_pointer_range(M.aliases()));
  append_range(Indirect, make_pointer_range(M.ifuncs()));
  for (GlobalValue *Old : Indirect) {
    auto *New =
        new GlobalVariable(M, Type::getInt8Ty(M.getContext()), /*isConstant=*/false, GlobalValue::ExternalLinkage,
                           nullptr, "declared", nullptr, Old->getThreadLocalMode(), Old->getAddressSpace());
    New->setDSOLocal(Old->isDSOLocal());
    Old->replaceAllUsesWith(New);
    Old->eraseFromParent();
  }
  for (Function &F : M) {
    F.setComdat(nullptr);
    if (!F.isDeclaration() && !Kept.contains(&F))
      F.deleteBody();
  }
}

std::unique_ptr<TargetMachine> machineFor(Module &M, CodeGenOptLevel Level) {
  return std::unique_ptr<TargetMachine>(reinterpret_cast<TargetMachine *>(sotrim_target_machine(wrap(&M), int(Level))));
}

void compileShare(Batch &All, unsigned Share, Module &Copy) {
  std::vector<Function *> Functions;
  append_range(Functions, make_pointer_range(Copy));
  StripDebugInfo(Copy);
  Copy.getContext().setDiagnosticHandler(std::make_unique<Silence>());
  std::unique_ptr<TargetMachine> Machine = machineFor(Copy, All.Level);
  DenseSet<const Function *> Clones;
  for (size_t Number = Share; Number < All.Trials.size(); Number += All.Shares) {
    const Trial &Each = All.Trials[Number];
    ValueToValueMapTy Map;
    Function *Clone = CloneFunction(Functions[All.Places.at(Each.Of)], Map);
    if (Each.Inlined) {
      if (!inlineCalls(*Clone, *Functions[All.Places.at(Each.Inlined)]))
        continue;
      simplify(*Clone, *Machine);
    }
    Clone->setLinkage(GlobalValue::InternalLinkage);
    Clone->setName(TrialPrefix + Twine(Number));
    Clones.insert(Clone);
  }
  keepOnly(Copy, Clones);

  SmallString<0> Bytes;
  raw_svector_ostream Stream(Bytes);
  legacy::PassManager Passes;
  Machine->addPassesToEmitFile(Passes, Stream, nullptr, CodeGenFileType::ObjectFile);
  Passes.run(Copy);
  auto Object = expectedToOptional(object::ObjectFile::createObjectFile(MemoryBufferRef(Bytes, "trials")));
  if (!Object || Copy.getContext().getDiagHandlerPtr()->HasErrors)
    return;
  for (auto [Symbol, Size] : object::computeSymbolSizes(**Object)) {
    StringRef Name = expectedToOptional(Symbol.getName()).value_or("");
    size_t Number;
    if (Name.consume_front(TrialPrefix) && !Name.getAsInteger(10, Number) && Number < All.Sizes.size() &&
        Number % All.Shares == Share)
      All.Sizes[Number] = Size;
  }
}

void runShare(void *Data, unsigned Share) {
  Batch &All = *static_cast<Batch *>(Data);
  auto Compile = [&](Module &Copy) { compileShare(All, Share, Copy); };
  auto Use = [](void *Job, LLVMModuleRef Copy) { (*static_cast<decltype(Compile) *>(Job))(*unwrap(Copy)); };
  sotrim_with_part(StringRef(All.Bitcode), Use, &Compile);
}

} // namespace

std::vector<std::optional<int64_t>> compileOnTrial(const Module &M, ArrayRef<Trial> Trials, CodeGenOptLevel Level,
                                                   Workers Pool) {
  Batch All{"", Trials, DenseMap<const Function *, unsigned>(), Level,
            std::min<unsigned>(divideCeil(Trials.size(), TrialsAShare), MostShares)};
  All.Sizes.resize(Trials.size());
  for (const Function &F : M)
    All.Places.try_emplace(&F, All.Places.size());
  raw_string_ostream Stream(All.Bitcode);
  WriteBitcodeToFile(M, Stream);
  // If the fault is the module's own, its real compilation reports it.
  if (!Pool.Run(Pool.Threads, All.Shares, runShare, &All))
    All.Sizes.assign(Trials.size(), std::nullopt);
  return std::move(All.Sizes);
}
