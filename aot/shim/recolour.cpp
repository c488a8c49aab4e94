// Chooses registers again, by size, once LLVM's allocator has decided what is spilled and split.
//
// The allocator takes whichever register is free first. But registers differ in what they cost to encode, and code can
// be shared, or compressed, only where it names the same ones. So this exchanges two registers over a Kempe chain, a
// set of values in one or the other that overlap, wherever that makes the code shorter or more like what came before.
//
// The prices are estimates, and cannot make the code wrong. A chain holds every value that one of its members overlaps,
// LLVM says which registers each may take and which calls and instructions would clobber, and nothing is in a physical
// register yet.

#include "shim.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/StableHashing.h>
#include <llvm/CodeGen/LiveIntervals.h>
#include <llvm/CodeGen/LiveRegMatrix.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/RegisterClassInfo.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/CodeGen/VirtRegMap.h>
#include <llvm/IR/Function.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

using namespace llvm;

namespace {

// The attribute that asks for it. Its value says what counts most: "short" or "regular".
constexpr char Request[] = "sotrim-recolour";

// A general register, by its place in the palette.
using Colour = uint8_t;
constexpr unsigned MostColours = 32;
constexpr Colour NoColour = MostColours;

// In 256ths of a byte.
using Price = int64_t;
constexpr Price Byte = 256;

constexpr unsigned MostRounds = 3;

// A register's context is a run of instructions that starts with its own. It is worth this much for each doubling of the
// times that it has stood there. The longest run keeps functions alike that were alike.
struct Run {
  unsigned Length;
  int ForShort, ForRegular;
};
constexpr Run Runs[] = {{1, 16, 48}, {3, 32, 64}, {8, 128, 128}};

// The general registers, in the order in which the callee-saved ones are to be taken.
SmallVector<StringRef, MostColours> palette(const Triple &Target) {
  if (Target.isAArch64())
    return {"X8",  "X9",  "X10", "X11", "X12", "X13", "X14", "X15", "X0",  "X1",  "X2",  "X3",  "X4", "X5",
            "X6",  "X7",  "X19", "X20", "X21", "X22", "X23", "X24", "X25", "X26", "X27", "X28"};
  if (Target.isX86_64())
    return {"RAX", "RCX", "RDX", "RBX", "RSI", "RDI", "RBP", "R8", "R9", "R10", "R11", "R14", "R15", "R12", "R13"};
  if (Target.isX86_32())
    return {"EAX", "ECX", "EDX", "EBX", "ESI", "EDI", "EBP"};
  return {"R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12"};
}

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

struct Operand {
  // A web, or else a fixed colour.
  int WebNumber;
  Colour Fixed;
  // The colours in which it makes the instruction take its long form, or one byte more besides.
  uint32_t Widens, Lengthens;
};

// What an instruction's size depends on.
struct Sized {
  SmallVector<Operand, 3> Operands;
  // What it costs if the first two operands differ, and if any operand widens it.
  uint8_t IfApart = 0, IfWide = 0;
  bool IsCopy = false;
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
    if (Colours.empty())
      learnPalette();
    findWebs();
    if (Webs.empty())
      return false;
    findInstructions();
    packSavedRegisters();
    for (unsigned Round = 0; Round < MostRounds && improve(); ++Round)
      ;
    for (auto [Context, WebNumber] : Uses)
      ++Seen[Context][Webs[WebNumber].Now];
    return true;
  }

private:
  // These last from one function to the next.
  SmallVector<MCRegister, MostColours> Colours;
  std::vector<Colour> ColourOf;
  // How often each colour has stood in each context.
  DenseMap<stable_hash, std::array<uint32_t, MostColours>> Seen;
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
  uint32_t Saved, Pinned;

  const Triple &target() const { return MF->getTarget().getTargetTriple(); }

  void learnPalette() {
    ColourOf.assign(TRI->getNumRegs(), NoColour);
    for (StringRef Name : palette(target()))
      for (unsigned Number = 1; Number < TRI->getNumRegs(); ++Number)
        if (TRI->getName(Number) == Name) {
          for (MCRegister Part : TRI->subregs_inclusive(Number))
            ColourOf[Part] = Colours.size();
          Colours.push_back(Number);
        }
  }

  uint32_t named(std::initializer_list<StringRef> Names) const {
    uint32_t Set = 0;
    for (auto [Place, Register] : enumerate(Colours))
      Set |= uint32_t(is_contained(Names, StringRef(TRI->getName(Register)))) << Place;
    return Set;
  }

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
    Forms Known = forms();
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
        Sized Shape = size(Inst, Known);
        for (auto [Place, Given] : enumerate(Shape.Operands))
          if (Given.WebNumber >= 0) {
            Web &Used = Webs[Given.WebNumber];
            if ((Shape.IfApart || Shape.IfWide || Given.Lengthens) &&
                (Used.Instructions.empty() || Used.Instructions.back() != Instructions.size()))
              Used.Instructions.push_back(Instructions.size());
            for (Run Each : Runs)
              if (Each.Length <= Following.size()) {
                stable_hash Around = stable_hash_combine(ArrayRef(Following).take_back(Each.Length));
                expect(Given.WebNumber, stable_hash_combine(Around, Place), IsRegular ? Each.ForRegular : Each.ForShort);
              }
          }
        Instructions.push_back(std::move(Shape));
      }
    }
  }

  // Sets of colours that take more to encode.
  struct Forms {
    uint32_t Extended, WithoutByte, NeedDisplacement, NeedIndex, Scratch;
    bool IsThumb;
  };

  Forms forms() const {
    return {named({"R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"}), named({"RSI", "RDI", "RBP"}),
            named({"RBP", "R13", "EBP"}), target().isX86_64() ? named({"R12"}) : 0, named({"R11"}), !target().isAArch64() && !target().isX86()};
  }

  Sized size(const MachineInstr &Inst, const Forms &Known) {
    Sized Shape;
    StringRef Name = MF->getSubtarget().getInstrInfo()->getName(Inst.getOpcode());
    bool HasWord64 = false;
    for (const MachineOperand &Given : Inst.explicit_operands()) {
      if (!Given.isReg() || !Given.getReg())
        continue;
      Register Named = Given.getReg();
      int WebNumber = Named.isVirtual() ? WebOf[Named.virtRegIndex()] : -1;
      Colour Fixed = Named.isPhysical() ? ColourOf[Named] : NoColour;
      if (WebNumber < 0 && Fixed == NoColour)
        continue;
      Operand &Added = Shape.Operands.emplace_back(Operand{WebNumber, Fixed, Known.Extended, 0});
      if (!target().isX86())
        continue;
      unsigned Place = Given.getOperandNo();
      ArrayRef<MCOperandInfo> Kinds = Inst.getDesc().operands();
      auto IsAddress = [&](unsigned At) {
        return At < Kinds.size() && (Kinds[At].OperandType == MCOI::OPERAND_MEMORY || (Name.starts_with("LEA") && At));
      };
      if (!IsAddress(Place)) {
        unsigned Bits = Given.getSubReg() ? TRI->getSubRegIdxSize(Given.getSubReg())
                        : Named.isVirtual() ? TRI->getRegSizeInBits(*MRI->getRegClass(Named)).getFixedValue()
                        : Named == Colours[Fixed] ? 64 : 32;
        HasWord64 |= Bits == 64;
        Added.Widens |= Bits == 8 ? Known.WithoutByte : 0;
        // A write to part of the scratch register looks like a read, so the passes could not use it in any caller.
        if (Bits < 32 && Given.isDef() && WebNumber >= 0 && Known.Scratch)
          Webs[WebNumber].Surprise[countr_zero(Known.Scratch)] += 64 * Byte;
      } else if ((!Place || !IsAddress(Place - 1)) && Place + 3 < Inst.getNumOperands()) {
        // A base, which the scale, the index and the displacement follow.
        const MachineOperand &Index = Inst.getOperand(Place + 2), &Displacement = Inst.getOperand(Place + 3);
        Added.Lengthens |= Index.isReg() && !Index.getReg() ? Known.NeedIndex : 0;
        Added.Lengthens |= Displacement.isImm() && !Displacement.getImm() ? Known.NeedDisplacement : 0;
      }
    }
    if (target().isX86_64())
      HasWord64 = Inst.isCopy() ? HasWord64 : Name.contains("64") && !Name.starts_with("LEA64_32") && !Inst.isCall();
    if (Inst.isCopyLike()) {
      Shape.IsCopy = Shape.Operands.size() == 2;
      Shape.IfApart = !Shape.IsCopy ? 0 : target().isAArch64() ? 4 : target().isX86_64() && HasWord64 ? 3 : 2;
    }
    if (target().isX86_64())
      Shape.IfWide = !HasWord64;
    else if (Known.IsThumb && !Inst.isCopyLike())
      sizeInThumb(Inst, Name, Shape);
    return Shape;
  }

  // Many instructions have a 16-bit form for the first eight registers, some only if the result replaces an operand.
  static void sizeInThumb(const MachineInstr &Inst, StringRef Name, Sized &Shape) {
    int64_t Number = 0;
    bool IsOfFrame = false;
    for (const MachineOperand &Given : Inst.explicit_operands()) {
      IsOfFrame |= Given.isFI();
      if (Given.isImm()) {
        Number = Given.getImm();
        break;
      }
    }
    auto Below = [&](int64_t Limit) { return Number >= 0 && Number < Limit; };
    auto Is = [&](std::initializer_list<StringRef> Names) { return is_contained(Names, Name); };
    bool IsNarrow = Is({"t2ADDrr", "t2SUBrr", "t2LSLri", "t2LSRri", "t2ASRri", "t2MVNr", "t2TSTrr", "t2REV"}) ||
                    (Is({"t2LDRi12", "t2STRi12"}) && Below(IsOfFrame ? 1024 : 128)) ||
                    (Is({"t2LDRHi12", "t2STRHi12"}) && !IsOfFrame && Below(64)) ||
                    (Is({"t2LDRBi12", "t2STRBi12"}) && !IsOfFrame && Below(32)) ||
                    (Is({"t2MOVi", "t2CMPri"}) && Below(256)) ||
                    (Is({"t2ADDri", "t2SUBri"}) && Below(IsOfFrame ? 1024 : 8)) ||
                    (Is({"t2LDRs", "t2LDRBs", "t2LDRHs", "t2LDRSBs", "t2LDRSHs", "t2STRs", "t2STRBs", "t2STRHs", "t2RSBri",
                         "t2UXTB", "t2UXTH", "t2SXTB", "t2SXTH"}) && Below(1)) ||
                    Name.starts_with("t2LDRpci") || Name.starts_with("t2LDRLIT") || Name.starts_with("t2LEApcrel");
    bool IsNarrowInPlace = Is({"t2ANDrr", "t2ORRrr", "t2EORrr", "t2BICrr", "t2LSLrr", "t2LSRrr", "t2ASRrr", "t2ADCrr",
                               "t2SBCrr", "t2MUL"}) || (Is({"t2ADDri", "t2SUBri"}) && !IsNarrow && Below(256));
    if (IsNarrow || (IsNarrowInPlace && Shape.Operands.size() >= 2)) {
      // A comparison with zero and its branch become one `cbz`.
      Shape.IfWide = Name == "t2CMPri" && Number == 0 ? 3 : 2;
      Shape.IfApart = IsNarrow ? 0 : 2;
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
    auto IsOpen = [&](Colour Given) { return !(Pinned >> Given & 1) && !((Saved >> Given & 1) && InColour[Given].empty()); };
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
