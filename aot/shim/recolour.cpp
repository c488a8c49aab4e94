// Chooses registers again, by size, once LLVM's allocator has decided what is spilled and split.
//
// The allocator takes whichever register is free first. But registers differ in what they cost to encode, and code can
// be shared, or compressed, only where it names the same ones. So this exchanges two registers over a Kempe chain, a
// set of values in one or the other that overlap, wherever that makes the code shorter or more like what came before.
//
// The prices are estimates, and cannot make the code wrong. A chain holds every value that one of its members overlaps,
// LLVM says which registers each may take and which calls and instructions would clobber, and nothing is in a physical
// register yet.

#include "palette.h"
#include "shim.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/StableHashing.h>
#include <llvm/CodeGen/LiveIntervals.h>
#include <llvm/CodeGen/LiveRegMatrix.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/RegisterClassInfo.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/CodeGen/VirtRegMap.h>
#include <llvm/IR/Function.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

using namespace llvm;

namespace {

// The attribute that asks for it. Its value says what counts most: "short" or "regular".
constexpr char Request[] = "sotrim-recolour";

// In 256ths of a byte.
using Price = int64_t;
constexpr Price Byte = 256;

constexpr unsigned MostRounds = 3;
// Past this many, all are forgotten, which bounds the memory at about 150 MB.
constexpr size_t MostContexts = 1400000;

// A register's context is a run of instructions that starts with its own. It is worth this much for each doubling of
// the times that it has stood there. The longest run keeps functions alike that were alike.
struct Run {
  unsigned Length;
  int ForShort, ForRegular;
};
constexpr Run Runs[] = {{1, 16, 48}, {3, 32, 64}, {8, 128, 128}};

// A virtual register.
struct Web {
  LiveInterval *Interval;
  // The part of its colour that it takes, or zero for all.
  unsigned Part;
  Colour Now;
  SmallVector<unsigned> Instructions;
  // For each colour, how unusual it would be where this is used.
  std::array<int32_t, MostColours> Surprise;
};

// Sixteen times the binary logarithm, without floating point, which could differ between hosts.
int logarithm(uint32_t Number) {
  unsigned Whole = Log2_32(Number);
  return 16 * Whole + ((uint64_t(Number) << 4 >> Whole) & 15);
}

class Recolour : public MachineFunctionPass {
public:
  static char ID;
  Recolour() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Choose registers by size"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<LiveIntervalsWrapperPass>();
    Usage.addRequired<VirtRegMapWrapperLegacy>();
    Usage.addRequired<LiveRegMatrixWrapperLegacy>();
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &Function) override {
    if (!Function.getFunction().hasFnAttribute(Request))
      return false;
    // With these, what follows would consult the allocator's own record of who holds each register.
    if (Function.getRegInfo().subRegLivenessEnabled())
      return false;
    MF = &Function;
    TRI = MF->getSubtarget().getRegisterInfo();
    MRI = &MF->getRegInfo();
    Map = &getAnalysis<VirtRegMapWrapperLegacy>().getVRM();
    Matrix = &getAnalysis<LiveRegMatrixWrapperLegacy>().getLRM();
    // It misses the values that were made after the allocation, so it is asked only about physical registers.
    Matrix->invalidateVirtRegs();
    Classes.runOnMachineFunction(*MF);
    if (!Registers) {
      Colours = Registers.emplace(*MF).Colours;
      ColourOf = Registers->ColourOf;
    }
    findWebs();
    if (Webs.empty())
      return false;
    findInstructions();
    packSavedRegisters();
    for (unsigned Round = 0; Round < MostRounds && improve(); ++Round)
      ;
    if (Seen.size() > MostContexts)
      Seen.clear();
    for (auto [Context, WebNumber] : Uses) {
      uint16_t &Count = Seen[Context][Webs[WebNumber].Now];
      Count = SaturatingAdd<uint16_t>(Count, 1);
    }
    return true;
  }

private:
  // These last from one function to the next.
  std::optional<Palette> Registers;
  ArrayRef<MCRegister> Colours;
  ArrayRef<Colour> ColourOf;
  // How often each colour has stood in each context.
  DenseMap<stable_hash, std::array<uint16_t, MostColours>> Seen;
  RegisterClassInfo Classes;

  MachineFunction *MF;
  const TargetRegisterInfo *TRI;
  MachineRegisterInfo *MRI;
  VirtRegMap *Map;
  LiveRegMatrix *Matrix;
  std::vector<Web> Webs;
  std::vector<int> WebOf;
  std::vector<Sized> Instructions;
  std::vector<std::pair<stable_hash, unsigned>> Uses;
  std::array<std::vector<unsigned>, MostColours> InColour;
  // The callee-saved colours, and those that are left as they are.
  ColourSet Saved, Pinned;

  void findWebs() {
    LiveIntervals &Intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    Webs.clear();
    WebOf.assign(MRI->getNumVirtRegs(), -1);
    for (auto &List : InColour)
      List.clear();
    Saved = Pinned = 0;
    for (const MCPhysReg *Register = MRI->getCalleeSavedRegs(); *Register; ++Register)
      if (ColourOf[*Register] != NoColour)
        Saved |= 1u << ColourOf[*Register];
    for (auto [Place, Register] : enumerate(Colours)) {
      // A callee-saved register that the code names has a role, such as the home of an argument.
      bool HasRole = (Saved >> Place & 1) && MRI->isPhysRegUsed(Register, /*SkipRegMaskTest=*/true);
      Pinned |= uint32_t(MRI->isReserved(Register) || HasRole) << Place;
    }
    for (unsigned Index = 0; Index < MRI->getNumVirtRegs(); ++Index) {
      Register Virtual = Register::index2VirtReg(Index);
      if (MRI->reg_nodbg_empty(Virtual) || !Map->hasPhys(Virtual))
        continue;
      MCRegister Physical = Map->getPhys(Virtual);
      if (Colour Now = ColourOf[Physical]; Now == NoColour || !Intervals.hasInterval(Virtual)) {
        // Such as a pair of registers, which no chain would show.
        for (MCRegister Part : TRI->subregs_inclusive(Physical))
          Pinned |= ColourOf[Part] == NoColour ? 0 : 1u << ColourOf[Part];
      } else {
        WebOf[Index] = Webs.size();
        InColour[Now].push_back(Webs.size());
        Webs.push_back({&Intervals.getInterval(Virtual), TRI->getSubRegIndex(Colours[Now], Physical), Now, {}, {}});
      }
    }
  }

  // What an instruction is, apart from its virtual registers. A copy into an argument also counts the callee.
  stable_hash context(const MachineInstr &Inst, stable_hash NextCallee) const {
    SmallVector<stable_hash> Parts{Inst.getOpcode()};
    for (const MachineOperand &Given : Inst.explicit_operands())
      if (Given.isImm())
        Parts.push_back(Given.getImm());
      else if (Given.isGlobal())
        Parts.push_back(xxh3_64bits(Given.getGlobal()->getName()));
      else if (Given.isReg() && Given.getReg().isPhysical())
        Parts.append({Given.getReg().id(), Inst.isCopy() && Given.isDef() ? NextCallee : 0});
    return stable_hash_combine(Parts);
  }

  void expect(unsigned WebNumber, stable_hash Context, int Weight) {
    // DenseMap reserves the two highest keys.
    Uses.push_back({Context >> 1, WebNumber});
    if (auto Counts = Seen.find(Uses.back().first); Counts != Seen.end())
      for (unsigned Each = 0; Each < Colours.size(); ++Each)
        Webs[WebNumber].Surprise[Each] -= logarithm(2 * Counts->second[Each] + 1) * Weight / 16;
  }

  void findInstructions() {
    Instructions.clear();
    Uses.clear();
    std::vector<stable_hash> Following;
    bool IsRegular = MF->getFunction().getFnAttribute(Request).getValueAsString() == "regular";
    for (const MachineBasicBlock &Block : *MF) {
      stable_hash NextCallee = 0;
      for (const MachineInstr &Inst : reverse(Block)) {
        if (Inst.isMetaInstruction())
          continue;
        stable_hash Context = context(Inst, NextCallee);
        if (Inst.isCall())
          NextCallee = Context;
        Following.push_back(Context);
        Sized Shape = Registers->size(Inst, WebOf);
        for (auto [Place, Given] : enumerate(Shape.Operands))
          if (Given.WebNumber >= 0) {
            Web &Used = Webs[Given.WebNumber];
            if ((Shape.IfApart || Shape.IfWide || Given.Lengthens) &&
                (Used.Instructions.empty() || Used.Instructions.back() != Instructions.size()))
              Used.Instructions.push_back(Instructions.size());
            if (Given.Spoils)
              Used.Surprise[countr_zero(Given.Spoils)] += 64 * Byte;
            for (Run Each : Runs)
              if (Each.Length <= Following.size()) {
                stable_hash Around = stable_hash_combine(ArrayRef(Following).take_back(Each.Length));
                expect(Given.WebNumber, stable_hash_combine(Around, Place),
                       IsRegular ? Each.ForRegular : Each.ForShort);
              }
          }
        Instructions.push_back(std::move(Shape));
      }
    }
  }

  Colour colour(const Operand &Given) const { return Given.WebNumber >= 0 ? Webs[Given.WebNumber].Now : Given.Fixed; }

  Price price(const Sized &Shape) const {
    bool IsApart = Shape.IfApart && colour(Shape.Operands[0]) != colour(Shape.Operands[1]);
    if (Shape.IsCopy && !IsApart)
      return 0;
    bool IsWide = false;
    unsigned Bytes = 0;
    for (const Operand &Given : Shape.Operands) {
      IsWide |= Given.Widens >> colour(Given) & 1;
      Bytes += Given.Lengthens >> colour(Given) & 1;
    }
    unsigned Apart = IsApart ? Shape.IfApart : 0, Wide = IsWide ? Shape.IfWide : 0;
    return Byte * (Bytes + (Shape.IsCopy ? Apart + Wide : std::max(Apart, Wide)));
  }

  MCRegister physical(const Web &Given) const {
    return Given.Part ? TRI->getSubReg(Colours[Given.Now], Given.Part) : Colours[Given.Now];
  }

  void flip(ArrayRef<unsigned> Chain, Colour One, Colour Other) {
    for (unsigned Number : Chain)
      Webs[Number].Now = Webs[Number].Now == One ? Other : One;
  }

  Price saving(ArrayRef<unsigned> Chain, Colour One, Colour Other) {
    SmallVector<unsigned, 32> Concerned;
    for (unsigned Number : Chain)
      Concerned.append(Webs[Number].Instructions);
    if (Chain.size() > 1) {
      sort(Concerned);
      Concerned.erase(llvm::unique(Concerned), Concerned.end());
    }
    auto Total = [&] {
      Price Sum = 0;
      for (unsigned Number : Concerned)
        Sum += price(Instructions[Number]);
      for (unsigned Number : Chain)
        Sum += Webs[Number].Surprise[Webs[Number].Now];
      flip(Chain, One, Other);
      return Sum;
    };
    Price Before = Total();
    return Before - Total();
  }

  bool mayTake(const Web &Given) {
    MCRegister Wanted = physical(Given);
    return Wanted && is_contained(Classes.getOrder(MRI->getRegClass(Given.Interval->reg())), Wanted.id());
  }

  // Exchanges the two colours in all of the chain, or in none of it.
  bool exchange(ArrayRef<unsigned> Chain, Colour One, Colour Other) {
    flip(Chain, One, Other);
    bool MayFit = all_of(Chain, [&](unsigned Number) {
      const Web &Moved = Webs[Number];
      return mayTake(Moved) && !Matrix->checkRegMaskInterference(*Moved.Interval, physical(Moved)) &&
             !Matrix->checkRegUnitInterference(*Moved.Interval, physical(Moved));
    });
    if (!MayFit) {
      flip(Chain, One, Other);
      return false;
    }
    for (unsigned Number : Chain) {
      Map->clearVirt(Webs[Number].Interval->reg());
      Map->assignVirt2Phys(Webs[Number].Interval->reg(), physical(Webs[Number]));
    }
    return true;
  }

  std::vector<unsigned> inEither(Colour One, Colour Other) const {
    std::vector<unsigned> Both = InColour[One];
    append_range(Both, InColour[Other]);
    return Both;
  }

  void regroup(ArrayRef<unsigned> Both, Colour One, Colour Other) {
    InColour[One].clear();
    InColour[Other].clear();
    for (unsigned Number : Both)
      InColour[Webs[Number].Now].push_back(Number);
  }

  // Functions that save the same number of registers then save the same ones, and share their prologues.
  void packSavedRegisters() {
    SmallVector<Colour> Order;
    for (Colour Each = 0; Each < Colours.size(); ++Each)
      if ((Saved & ~Pinned) >> Each & 1)
        Order.push_back(Each);
    for (auto Free = Order.begin(), Last = Order.end(); Free < Last;)
      if (!InColour[*Free].empty()) {
        ++Free;
      } else if (--Last; !InColour[*Last].empty()) {
        std::vector<unsigned> All = InColour[*Last];
        if (exchange(All, *Free, *Last))
          regroup(All, *Free, *Last);
      }
  }

  // The sets of webs that overlap, or that are copied to each other for free.
  std::vector<SmallVector<unsigned, 2>> chains(ArrayRef<unsigned> Both) {
    struct Span {
      SlotIndex Start, End;
      unsigned Member;
    };
    std::vector<Span> Spans;
    for (auto [Member, Number] : enumerate(Both))
      for (const LiveRange::Segment &Live : *Webs[Number].Interval)
        Spans.push_back({Live.start, Live.end, unsigned(Member)});
    sort(Spans, [](const Span &A, const Span &B) { return std::tie(A.Start, A.Member) < std::tie(B.Start, B.Member); });
    IntEqClasses Sets(Both.size());
    const Span *Furthest = nullptr;
    LiveIntervals &Intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    for (const Span &Next : Spans) {
      auto IsCopied = [&] {
        const MachineInstr *Inst = Next.Start.isBlock() ? nullptr : Intervals.getInstructionFromIndex(Next.Start);
        return Inst && Inst->isCopyLike();
      };
      if (Furthest && (Next.Start < Furthest->End || (Next.Start == Furthest->End && IsCopied())))
        Sets.join(Furthest->Member, Next.Member);
      if (!Furthest || Furthest->End < Next.End)
        Furthest = &Next;
    }
    Sets.compress();
    std::vector<SmallVector<unsigned, 2>> Chains(Sets.getNumClasses());
    for (auto [Member, Number] : enumerate(Both))
      Chains[Sets[Member]].push_back(Number);
    return Chains;
  }

  bool improve() {
    // A callee-saved register that holds nothing would have to be saved.
    auto IsOpen = [&](Colour Given) {
      return !(Pinned >> Given & 1) && !((Saved >> Given & 1) && InColour[Given].empty());
    };
    bool Changed = false;
    for (Colour One = 0; One < Colours.size(); ++One)
      for (Colour Other = One + 1; Other < Colours.size() && IsOpen(One); ++Other) {
        std::vector<unsigned> Both = inEither(One, Other);
        if (!IsOpen(Other) || Both.empty())
          continue;
        for (ArrayRef<unsigned> Chain : chains(Both))
          Changed |= saving(Chain, One, Other) > 0 && exchange(Chain, One, Other);
        regroup(Both, One, Other);
      }
    return Changed;
  }
};

char Recolour::ID;

} // namespace

void addRecolouringToCodeGeneration() {
  static RegisterPass<Recolour> Known("sotrim-recolour", "Choose registers by size");
  static RegisterTargetPassConfigCallback Registered([](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
    Config->insertPass(&RAGreedyLegacyID, &Recolour::ID);
  });
}
