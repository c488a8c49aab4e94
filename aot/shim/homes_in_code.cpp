// Moves arguments to their homes, right after instruction selection.
//
// At that point an argument is a copy into its register just before the call, and a copy out of it at the callee's
// entry. Both are renamed, and the register allocator removes those that then copy a register to itself. LLVM already
// lets a callee-saved register be an argument, for Swift's `self`.

#include "homes.h"
#include "shim.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/CFG.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

using namespace llvm;

namespace {

// The choice of homes rules each of these out. To go on would be to miscompile.
void require(bool Holds, const MachineFunction &MF, const char *What) {
  if (!Holds)
    report_fatal_error("in " + MF.getName() + ", " + What + "; link with --lto-disable=homes", false);
}

// The function with homes that an instruction names, or that its registers were made from. ARM calls through a register
// what a block calls often. The address of such a function serves for nothing but to call it.
const Function *calleeWithHomes(const MachineInstr &Inst, const MachineRegisterInfo &MRI, unsigned Depth) {
  for (const MachineOperand &Operand : Inst.explicit_uses()) {
    auto *Named = Operand.isGlobal() ? dyn_cast<Function>(Operand.getGlobal()) : nullptr;
    if (Named && Named->hasFnAttribute(HomesAttribute))
      return Named;
    if (Depth && Operand.isReg() && Operand.getReg().isVirtual())
      if (const MachineInstr *Definition = MRI.getVRegDef(Operand.getReg()))
        if (const Function *Found = calleeWithHomes(*Definition, MRI, Depth - 1))
          return Found;
  }
  return nullptr;
}

// How often the source of the machine code names a function with homes.
size_t countInSource(const MachineFunction &MF) {
  size_t Count = 0;
  for (const BasicBlock *Block : depth_first(&MF.getFunction()))
    for (const Instruction &I : *Block)
      Count += count_if(I.operand_values(), [](const Value *Operand) {
        return isa<Function>(Operand) && cast<Function>(Operand)->hasFnAttribute(HomesAttribute);
      });
  return Count;
}

class HomesPass : public MachineFunctionPass {
protected:
  using MachineFunctionPass::MachineFunctionPass;
  const TargetRegisterInfo *TRI = nullptr;

  MCRegister named(StringRef Name) {
    if (Registers.empty())
      for (unsigned Number = 1; Number < TRI->getNumRegs(); ++Number)
        Registers[TRI->getName(Number)] = Number;
    return Registers.lookup(Name);
  }

private:
  StringMap<MCRegister> Registers;
};

class MoveArgumentsHome : public HomesPass {
public:
  static char ID;
  MoveArgumentsHome() : HomesPass(ID) {}
  StringRef getPassName() const override { return "Move arguments home"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().getParent()->getModuleFlag(HomesAttribute))
      return false;
    TRI = MF.getSubtarget().getRegisterInfo();
    for (Home Own : homesOf(MF.getFunction()))
      receive(MF, Own);
    size_t Calls = 0;
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &Call : Block)
        if (const Function *Callee = Call.isCall() ? calleeWithHomes(Call, MF.getRegInfo(), 3) : nullptr) {
          ++Calls;
          for (Home Wanted : homesOf(*Callee))
            pass(MF, Call, Wanted);
        }
    require(Calls == countInSource(MF), MF, "a call cannot be found in the machine code");
    return true;
  }

private:
  // Where the convention puts the argument, and its home.
  std::pair<MCRegister, MCRegister> ends(const MachineFunction &MF, Home Given) {
    MCRegister To = named(Given.Register);
    require(To && !MF.getRegInfo().isReserved(To), MF, "the home of an argument is reserved");
    return {named(argumentRegisters(MF.getTarget().getTargetTriple())[Given.Slot]), To};
  }

  void receive(MachineFunction &MF, Home Own) {
    auto [From, To] = ends(MF, Own);
    MachineBasicBlock &Entry = MF.front();
    MachineRegisterInfo &MRI = MF.getRegInfo();
    if (Entry.isLiveIn(From)) {
      Entry.removeLiveIn(From);
      Entry.addLiveIn(To);
      MRI.addLiveIn(To, MRI.getLiveInVirtReg(From));
    }
    for (MachineInstr &Inst : Entry) {
      if (Inst.isCall() || Inst.modifiesRegister(From, TRI))
        break;
      for (MachineOperand &Operand : Inst.operands())
        if (Operand.isReg() && Operand.getReg().isPhysical() && TRI->regsOverlap(Operand.getReg(), From)) {
          require(Operand.getReg() == From, MF, "an argument is narrower than its home");
          Operand.setReg(To);
          Operand.setIsKill(false);
        }
    }
  }

  void pass(MachineFunction &MF, MachineInstr &Call, Home Wanted) {
    auto [From, To] = ends(MF, Wanted);
    for (const MachineOperand &Operand : Call.operands())
      if (Operand.isRegMask())
        require(Operand.clobbersPhysReg(From) && !Operand.clobbersPhysReg(To), MF, "a call saves other registers");
    MachineOperand *Use = Call.findRegisterUseOperand(From, /*TRI=*/nullptr);
    auto Before = make_range(std::next(Call.getReverseIterator()), Call.getParent()->instr_rend());
    auto Copy = find_if(Before, [&](const MachineInstr &Inst) {
      return !Inst.isDebugInstr() && (Inst.isCall() || Inst.modifiesRegister(From, TRI) ||
                                      Inst.readsRegister(From, TRI) || Inst.modifiesRegister(To, TRI));
    });
    require(Use && Use->isImplicit() && Copy != Before.end() && Copy->isCopy() && Copy->getOperand(0).getReg() == From,
            MF, "an argument is not copied into its register");
    // The epilogue restores the home before a tail call, so that can only hand on what arrived there.
    if (Call.isReturn())
      require(source(MF.getRegInfo(), *Copy) == To, MF, "a tail call changes an argument at home");
    Copy->getOperand(0).setReg(To);
    Use->setReg(To);
  }

  static Register source(const MachineRegisterInfo &MRI, const MachineInstr &Copy) {
    Register From = Copy.getOperand(1).getReg();
    const MachineInstr *Definition = From.isVirtual() ? MRI.getVRegDef(From) : nullptr;
    return Definition && Definition->isFullCopy() ? source(MRI, *Definition) : From;
  }
};

char MoveArgumentsHome::ID;

// Runs before the frame is built, and after.
class GuardHomes : public HomesPass {
public:
  static char ID;
  GuardHomes() : HomesPass(ID) {}
  StringRef getPassName() const override { return "Guard the homes of arguments"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    TRI = MF.getSubtarget().getRegisterInfo();
    for (Home Own : homesOf(MF.getFunction())) {
      MCRegister Given = named(Own.Register);
      for (MachineOperand &Operand : MF.getRegInfo().reg_operands(Given)) {
        require(Operand.isUse() || !Operand.getParent()->getFlag(MachineInstr::FrameSetup), MF,
                "the prologue changes the home of an argument");
        // Shrink-wrapping would take it for a use, and so debug information would change the code.
        if (Operand.isDebug())
          Operand.setIsUndef();
      }
    }
    return false;
  }
};

char GuardHomes::ID;

} // namespace

void addHomesToCodeGeneration() {
  static RegisterPass<MoveArgumentsHome> Known("sotrim-homes", "Move arguments home");
  static RegisterPass<GuardHomes> KnownGuard("sotrim-guard-homes", "Guard the homes of arguments");
  static RegisterTargetPassConfigCallback Registered([](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
    Config->insertPass(&FinalizeISelID, &MoveArgumentsHome::ID);
    for (const char *Earlier : {&VirtRegRewriterID, &PostRAMachineSinkingID, &PrologEpilogCodeInserterID})
      Config->insertPass(Earlier, &GuardHomes::ID);
  });
}
