//! Assembly text from capstone. Nothing but listings depends on it.

use capstone::Capstone;

/// The instructions in `bytes` on one line.
pub(crate) fn disassemble(disassembler: &Capstone, bytes: &[u8]) -> Option<String> {
    let instructions = disassembler
        .disasm_all(bytes, 0)
        .ok()
        .filter(|all| !all.is_empty())?;
    let lines = instructions.iter().map(|instruction| {
        let (name, operands) = (
            instruction.mnemonic().unwrap_or(""),
            instruction.op_str().unwrap_or(""),
        );
        format!("{name} {operands}").trim_end().to_owned()
    });
    Some(lines.collect::<Vec<_>>().join("; "))
}
