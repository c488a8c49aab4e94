// The work on portable bitcode that LLVM's C API cannot do. src/shim.rs calls it, with requests and replies in JSON.

#include "link.h"
#include "lower.h"
#include "prepare.h"

struct Bytes {
  const char *Start;
  size_t Length;
};

namespace {

std::unique_ptr<Module> perform(Job &J) {
  StringRef Task = J.text("task");
  if (Task == "link")
    return link(J);
  if (Task == "lower")
    return lower(J);
  if (Task == "check_machine") {
    machineFor(J);
    return nullptr;
  }
  std::unique_ptr<Module> M = J.parse(0);
  if (M)
    Preparer(J, *M).run();
  return J.flag("layouts_only") ? nullptr : std::move(M);
}

void diagnose(const DiagnosticInfo *Info, void *Data) {
  std::string Message;
  raw_string_ostream Stream(Message);
  DiagnosticPrinterRawOStream Printer(Stream);
  Info->print(Printer);
  if (Info->getSeverity() == DS_Error)
    static_cast<Job *>(Data)->fail(Message);
}

} // namespace

// Hands Output the reply, and then the bitcode, which is empty if there is none.
extern "C" void sotrim_portable(Bytes Request, const Bytes *Inputs, size_t Count, void *Sink, void (*Output)(void *, Bytes)) {
  Job J;
  J.Request = std::move(*cantFail(json::parse({Request.Start, Request.Length})).getAsObject());
  for (size_t I = 0; I < Count; ++I)
    J.Inputs.emplace_back(Inputs[I].Start, Inputs[I].Length);
  J.Context.setDiagnosticHandlerCallBack(diagnose, &J);
  J.Context.setDiscardValueNames(J.text("task") != "prepare");

  std::string Reply, Bitcode;
  raw_string_ostream ReplyStream(Reply), BitcodeStream(Bitcode);
  if (std::unique_ptr<Module> M = perform(J); M && J.Errors.empty() && J.verify(*M)) {
    // Without a symbol table, which a reader can make for itself.
    BitcodeWriter Writer(BitcodeStream);
    Writer.writeModule(*M);
    Writer.writeStrtab();
  }
  json::Array Errors;
  for (StringRef Error : J.Errors)
    Errors.push_back(printable(Error));
  ReplyStream << json::Value(json::Object{{"errors", std::move(Errors)}, {"reply", std::move(J.Reply)}});
  Output(Sink, {Reply.data(), Reply.size()});
  Output(Sink, {Bitcode.data(), Bitcode.size()});
}
