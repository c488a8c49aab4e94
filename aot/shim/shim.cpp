// What LLVM's C API lacks: bitcode symbol tables, LTO's merging rules, target options and recovery from fatal errors.
// src/llvm/ declares the same functions. Each runs inside sotrim_guard, and reports its errors through it.

#include "shim.h"

#include <llvm-c/TargetMachine.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/CodeGen/CommandFlags.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <llvm/LTO/LTO.h>
#include <llvm/LTO/LTOBackend.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/IRObjectFile.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Target/TargetMachine.h>

#include <list>

using namespace llvm;

struct Symbol {
  Text Name, Section;
  uint64_t CommonSize;
  uint32_t CommonAlign;
  int32_t Comdat;
  bool Undefined, Common, Weak, Hidden, Protected, Executable, Tls, Omittable, Used;
};

struct Resolution {
  bool Prevailing, Visible, FinalDefinition, Redefined;
};

struct Options {
  Text AliasAnalyses, SampleProfile, ContextProfile, Statistics;
  Text RemarksFile, RemarksPasses, RemarksFormat;
  const Text *PassPlugins;
  size_t PassPluginCount;
  // Negative to take it from the profile.
  int64_t RemarksThreshold;
  bool RemarksWithHotness, MakesContextProfile, WarnsOfMismatch, WholeProgramVisibility, ListsPasses;
};

struct Diagnostics {
  void *Sink;
  OnText Error, Warning;
};

struct Merger {
  // Modules are read lazily, so their bytes must outlive Link.
  std::list<SmallVector<char, 0>> Rewritten;
  std::unique_ptr<lto::LTO> Link;
  std::function<void(Module &)> OnMerged;
  bool HasThin = false;
};

namespace {

thread_local const Diagnostics *Current;

bool fail(StringRef Message) {
  Current->Error(Current->Sink, Message);
  return false;
}

bool fail(Error E) { return fail(toString(std::move(E))); }

void diagnose(const DiagnosticInfo &Info) {
  std::string Message;
  raw_string_ostream Stream(Message);
  DiagnosticPrinterRawOStream Printer(Stream);
  Info.print(Printer);
  if (Info.getSeverity() == DS_Error)
    fail(Message);
  else if (Info.getSeverity() == DS_Warning)
    Current->Warning(Current->Sink, StringRef(Message));
  else if (Info.getSeverity() == DS_Remark)
    errs() << Message + "\n";
}

// LLVM ends the process if this returns.
void abandon(void *, const char *Reason, bool) {
  if (CrashRecoveryContext *Recovery = CrashRecoveryContext::GetCurrent()) {
    fail(Reason);
    Recovery->HandleExit(1);
  }
}

// A newer LLVM's bitcode may load without complaint and mean something else.
bool checkProducer(MemoryBufferRef Bytes) {
  Expected<std::string> Producer = getBitcodeProducerString(Bytes);
  if (!Producer)
    return fail("truncated or corrupt bitcode: " + toString(Producer.takeError()));
  StringRef Version = *Producer;
  unsigned Major;
  if (Version.consume_front("LLVM") && !Version.consumeInteger(10, Major) && Major > LLVM_VERSION_MAJOR)
    return fail("bitcode from LLVM " + Producer->substr(4) + " is newer than sotrim's LLVM " LLVM_VERSION_STRING);
  return true;
}

// Only its summary marks a module as thin. Written again without one, it is merged like any other. The full modules
// beside it lose theirs too, since LLVM refuses checks of types unless all summaries agree on how units were split.
Expected<MemoryBufferRef> withoutSummary(MemoryBufferRef Bytes, Merger &M) {
  Expected<std::vector<BitcodeModule>> Parts = getBitcodeModuleList(Bytes);
  if (!Parts)
    return Parts.takeError();

  lto::Config Config;
  Config.DiagHandler = diagnose;
  lto::LTOLLVMContext Context(Config);
  std::vector<std::unique_ptr<Module>> Modules;
  SmallVector<char, 0> &Out = M.Rewritten.emplace_back();
  BitcodeWriter Writer(Out);
  for (BitcodeModule &Part : *Parts) {
    Expected<std::unique_ptr<Module>> Parsed = Part.parseModule(Context);
    if (!Parsed)
      return Parsed.takeError();
    // Full modules all say 1, and modules that disagree cannot be merged.
    (*Parsed)->setModuleFlag(Module::Error, "EnableSplitLTOUnit", uint32_t(1));
    Writer.writeModule(*Modules.emplace_back(std::move(*Parsed)));
  }
  Writer.writeSymtab();
  Writer.writeStrtab();
  return MemoryBufferRef(StringRef(Out.data(), Out.size()), Bytes.getBufferIdentifier());
}

lto::Config configure(const Options &Given) {
  lto::Config Config;
  Config.DiagHandler = diagnose;
  Config.VisibilityScheme = lto::Config::ELF;
  Config.DisableVerify = true;
  Config.AAPipeline = Given.AliasAnalyses.ref();
  Config.SampleProfile = Given.SampleProfile.ref();
  Config.CSIRProfile = Given.ContextProfile.ref();
  Config.RunCSIRInstr = Given.MakesContextProfile;
  Config.PGOWarnMismatch = Given.WarnsOfMismatch;
  Config.StatsFile = Given.Statistics.ref();
  Config.RemarksFilename = Given.RemarksFile.ref();
  Config.RemarksPasses = Given.RemarksPasses.ref();
  Config.RemarksFormat = Given.RemarksFormat.ref();
  Config.RemarksWithHotness = Given.RemarksWithHotness;
  Config.RemarksHotnessThreshold = std::nullopt;
  if (Given.RemarksThreshold >= 0)
    Config.RemarksHotnessThreshold = Given.RemarksThreshold;
  Config.HasWholeProgramVisibility = Given.WholeProgramVisibility;
  Config.DebugPassManager = Given.ListsPasses;
  for (Text Plugin : ArrayRef(Given.PassPlugins, Given.PassPluginCount))
    Config.PassPlugins.push_back(Plugin.ref().str());
  return Config;
}

} // namespace

extern "C" {

// Installs or removes the handlers of the whole process.
void sotrim_catch_faults(bool On) {
  if (On) {
    install_fatal_error_handler(abandon);
    install_bad_alloc_error_handler(abandon);
    CrashRecoveryContext::Enable();
  } else {
    CrashRecoveryContext::Disable();
    remove_bad_alloc_error_handler();
    remove_fatal_error_handler();
  }
}

// Returns false if the job was cut short by a fatal error or a crash.
bool sotrim_guard(void (*Job)(void *), void *Data, const Diagnostics *Sink) {
  Current = Sink;
  return CrashRecoveryContext().RunSafely([&] { Job(Data); });
}

bool sotrim_set_options(const char *const *Arguments, int Count) {
  static codegen::RegisterCodeGenFlags Flags;
  cl::ResetAllOptionOccurrences();
  std::string Message;
  raw_string_ostream Stream(Message);
  return cl::ParseCommandLineOptions(Count, Arguments, "", &Stream) ||
         fail(Message.empty() ? "an option for LLVM has a bad value" : Message);
}

bool sotrim_read(Text Bytes, void *Sink, OnText OnTriple, OnText OnComdat, OnText OnLocal, OnText OnLibrary,
                 void (*OnSymbol)(void *, const Symbol *)) {
  MemoryBufferRef Buffer(Bytes.ref(), "bitcode");
  if (!checkProducer(Buffer))
    return false;
  Expected<std::unique_ptr<lto::InputFile>> File = lto::InputFile::create(Buffer);
  if (!File)
    return fail("truncated or corrupt bitcode: " + toString(File.takeError()));
  OnTriple(Sink, (*File)->getTargetTriple());
  for (StringRef Library : (*File)->getDependentLibraries())
    OnLibrary(Sink, Library);

  // Groups that are never deduplicated are left out, which renumbers the rest.
  std::vector<int32_t> Numbers;
  int32_t Next = 0;
  for (auto [Name, Selection] : (*File)->getComdatTable()) {
    Numbers.push_back(Selection == Comdat::NoDeduplicate ? -1 : Next++);
    if (Numbers.back() >= 0)
      OnComdat(Sink, Name);
  }
  for (const lto::InputFile::Symbol &S : (*File)->symbols()) {
    size_t Group = S.getComdatIndex();
    Symbol Out{S.getName(),
               S.getSectionName(),
               S.isCommon() ? S.getCommonSize() : 0,
               S.isCommon() ? S.getCommonAlignment() : 0,
               Group < Numbers.size() ? Numbers[Group] : -1,
               S.isUndefined(),
               S.isCommon(),
               S.isWeak(),
               S.getVisibility() == GlobalValue::HiddenVisibility,
               S.getVisibility() == GlobalValue::ProtectedVisibility,
               S.isExecutable(),
               S.isTLS(),
               S.canBeOmittedFromSymbolTable(),
               S.isUsed()};
    OnSymbol(Sink, &Out);
  }
  // LTO's view of the table leaves the local symbols out.
  Expected<object::IRSymtabFile> Whole = object::readIRSymtab(Buffer);
  if (!Whole)
    return fail(Whole.takeError());
  for (const irsymtab::Symbol &S : Whole->TheReader.symbols())
    if (!S.isGlobal() && !S.isFormatSpecific())
      OnLocal(Sink, S.getName());
  return true;
}

void sotrim_runtime_calls(Text TargetTriple, void *Sink, OnText OnName) {
  for (const char *Name : lto::LTO::getRuntimeLibcallSymbols(Triple(TargetTriple.ref())))
    if (Name)
      OnName(Sink, StringRef(Name));
}

Merger *sotrim_merger_new(const Options *Given) {
  auto *M = new Merger;
  lto::Config Config = configure(*Given);
  // The caller takes the place of LTO's own back end. The files for remarks and statistics are open meanwhile.
  Config.PostInternalizeModuleHook = [M](unsigned, const Module &Merged) {
    M->OnMerged(const_cast<Module &>(Merged));
    return false;
  };
  M->Link = std::make_unique<lto::LTO>(std::move(Config));
  return M;
}

bool sotrim_merger_add(Merger *M, Text Name, Text Bytes, const Resolution *Resolutions, size_t Count) {
  MemoryBufferRef Given(Bytes.ref(), Name.ref());
  Expected<MemoryBufferRef> Buffer = M->HasThin ? withoutSummary(Given, *M) : Expected<MemoryBufferRef>(Given);
  if (!Buffer)
    return fail(Buffer.takeError());
  Expected<std::unique_ptr<lto::InputFile>> File = lto::InputFile::create(*Buffer);
  if (!File)
    return fail(File.takeError());
  if ((*File)->symbols().size() != Count)
    return fail("the symbol table does not match the module");
  std::vector<lto::SymbolResolution> Decided(Count);
  for (size_t I = 0; I < Count; ++I) {
    Decided[I].Prevailing = Resolutions[I].Prevailing;
    Decided[I].VisibleToRegularObj = Decided[I].ExportDynamic = Resolutions[I].Visible;
    Decided[I].FinalDefinitionInLinkageUnit = Resolutions[I].FinalDefinition;
    Decided[I].LinkerRedefined = Resolutions[I].Redefined;
  }
  if (Error E = M->Link->add(std::move(*File), Decided))
    return fail(std::move(E));
  return true;
}

// Every unit is shown here before any is added. A damaged one is reported when it is added.
bool sotrim_merger_note_thin(Merger *M, Text Bytes) {
  auto Parts = expectedToOptional(getBitcodeModuleList(MemoryBufferRef(Bytes.ref(), "")));
  for (BitcodeModule &Part : Parts.value_or(std::vector<BitcodeModule>())) {
    std::optional<BitcodeLTOInfo> Info = expectedToOptional(Part.getLTOInfo());
    M->HasThin |= Info && Info->IsThinLTO;
  }
  return M->HasThin;
}

// Lends Use the merged module.
void sotrim_merger_finish(Merger *M, void (*Use)(void *, LLVMModuleRef), void *Data) {
  M->OnMerged = [&](Module &Merged) {
    // The link has searched these already.
    if (NamedMDNode *Libraries = Merged.getNamedMetadata("llvm.dependent-libraries"))
      Libraries->eraseFromParent();
    Use(Data, wrap(&Merged));
  };
  auto NoOutput = [](unsigned, const Twine &) -> Expected<std::unique_ptr<CachedFileStream>> {
    return createStringError("a module was not merged");
  };
  if (Error E = M->Link->run(NoOutput))
    fail(std::move(E));
}

void sotrim_merger_free(Merger *M) { delete M; }

bool sotrim_optimise(LLVMModuleRef Handle, LLVMTargetMachineRef Machine, Text Pipeline, const Options *Given) {
  lto::Config Config = configure(*Given);
  Config.OptPipeline = Pipeline.ref();
  return lto::opt(Config, reinterpret_cast<TargetMachine *>(Machine), /*Task=*/0, *unwrap(Handle), /*IsThinLTO=*/false,
                  /*ExportSummary=*/nullptr, /*ImportSummary=*/nullptr, /*CmdArgs=*/{});
}

// Lends Use the module of a part, in a context of its own.
void sotrim_with_part(Text Bytes, void (*Use)(void *, LLVMModuleRef), void *Data) {
  lto::Config Config;
  Config.DiagHandler = diagnose;
  lto::LTOLLVMContext Context(Config);
  Expected<std::unique_ptr<Module>> Part = parseBitcodeFile(MemoryBufferRef(Bytes.ref(), "part"), Context);
  if (Part)
    Use(Data, wrap(Part->get()));
  else
    fail(Part.takeError());
}

LLVMTargetMachineRef sotrim_target_machine(LLVMModuleRef Handle, uint8_t Level) {
  addHomesToCodeGeneration();
  addRecolouringToCodeGeneration();
  Module &M = *unwrap(Handle);
  const Triple &TT = M.getTargetTriple();
  std::string Message;
  const Target *T = TargetRegistry::lookupTarget(TT, Message);
  if (!T) {
    fail(Message);
    return nullptr;
  }
  // The flags carry -emulated-tls and -enable-tlsdesc, and the triple gives their defaults.
  TargetOptions Options = codegen::InitTargetOptionsFromCodeGenFlags(TT);
  Options.FunctionSections = Options.DataSections = Options.EmitAddrsig = Options.UseInitArray = true;
  Options.EnableIPRA = Options.EnableMachineOutliner = false;
  if (Options.MCOptions.ABIName.empty())
    Options.MCOptions.ABIName = M.getTargetABIFromMD();
  std::optional<CodeModel::Model> Model = codegen::getExplicitCodeModel();
  TargetMachine *Machine = T->createTargetMachine(TT, codegen::getCPUStr(), codegen::getFeaturesStr(), Options,
                                                  Reloc::PIC_, Model ? Model : M.getCodeModel(), CodeGenOptLevel(Level));
  if (std::optional<uint64_t> Threshold = M.getLargeDataThreshold())
    Machine->setLargeDataThreshold(*Threshold);
  return reinterpret_cast<LLVMTargetMachineRef>(Machine);
}

} // extern "C"
