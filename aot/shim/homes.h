// Arguments that travel in callee-saved registers. src/llvm/homes/mod.rs explains them.

#include "calls.h"

// A function that has this attribute takes some arguments at home: "0=X19,2=X20" says that what its convention passes
// in the first and third registers for arguments arrives in those two instead. Its module has a flag of the same name.
inline constexpr char HomesAttribute[] = "sotrim-homes";

struct Home {
  unsigned Slot;
  llvm::StringRef Register;
  bool operator==(const Home &Other) const { return Slot == Other.Slot && Register == Other.Register; }
};

inline llvm::SmallVector<Home> homesOf(const llvm::Function &F) {
  llvm::SmallVector<Home> Homes;
  llvm::SmallVector<llvm::StringRef> Pairs;
  F.getFnAttribute(HomesAttribute).getValueAsString().split(Pairs, ',', -1, /*KeepEmpty=*/false);
  for (llvm::StringRef Pair : Pairs)
    Homes.push_back({unsigned(Pair.front() - '0'), Pair.drop_front(2)});
  return Homes;
}
