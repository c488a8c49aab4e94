// What the parts of the shim share.

#include <llvm/ADT/StringRef.h>

struct Text {
  const char *Start;
  size_t Length;
  Text(llvm::StringRef S) : Start(S.data()), Length(S.size()) {}
  llvm::StringRef ref() const { return {Start, Length}; }
};

using OnText = void (*)(void *Sink, Text);

// From the first call on, all code generation has these passes. They act only where an attribute asks for them.
void addHomesToCodeGeneration();
void addRecolouringToCodeGeneration();
