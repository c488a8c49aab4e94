//! Writes a program as text.

use std::fmt::{Debug, Display, Write};
use std::hash::Hash;

use rustc_hash::FxHashMap;
use sotrim_isa::Via;

use super::labels::{Labels, implied_name};
use super::words::{FlagWords, Keyword, escape, fixup_word, hex};
use crate::*;

const BYTES_PER_LINE: usize = 48;

/// Everything that is part of the output. A reference to something that is not prints as `?` and
/// its index, so a broken program can be read too.
pub fn print(program: &Program) -> String {
    let mut printer = Printer {
        program,
        labels: Labels::new(program),
        rows: Seen::default(),
        actions: Seen::default(),
        tables: Seen::default(),
        out: String::new(),
    };
    for &id in &program.function_order {
        printer.function(&program.functions[id]);
    }
    for &id in &program.data_order {
        printer.data(id);
    }
    let body = std::mem::take(&mut printer.out);
    printer.header();
    printer.interned();
    let text = printer.out + &body + "\n";
    text.trim_start().into()
}

/// Entities that are labelled in the order of their first use.
struct Seen<I> {
    order: Vec<I>,
    labels: FxHashMap<I, String>,
}

impl<I> Default for Seen<I> {
    fn default() -> Self {
        Seen {
            order: Vec::new(),
            labels: FxHashMap::default(),
        }
    }
}

impl<I: Copy + Eq + Hash> Seen<I> {
    fn label(&mut self, id: I, stem: &str, labels: &mut Labels) -> String {
        let label = self.labels.entry(id).or_insert_with(|| {
            self.order.push(id);
            labels.fresh("", format!("{stem}{}", self.order.len() - 1).as_bytes())
        });
        label.clone()
    }
}

pub(super) fn label_of<I: Debug + Eq + Hash>(labels: &FxHashMap<I, String>, id: I) -> String {
    labels
        .get(&id)
        .cloned()
        .unwrap_or_else(|| format!("?{id:?}"))
}

fn signed(number: i64) -> String {
    if number == 0 {
        String::new()
    } else {
        format!("{number:+}")
    }
}

pub(super) struct Printer<'p> {
    program: &'p Program,
    pub(super) labels: Labels,
    rows: Seen<RowId>,
    actions: Seen<ActionsId>,
    tables: Seen<TableId>,
    out: String,
}

impl Printer<'_> {
    pub(super) fn line(&mut self, text: impl Display) {
        let _ = write!(self.out, "\n{text}");
    }

    fn put(&mut self, word: impl Display) {
        let _ = write!(self.out, " {word}");
    }

    pub(super) fn value(&mut self, key: &str, value: impl Display) {
        self.put(format_args!("{key}={value}"));
    }

    pub(super) fn number<T: Display + PartialEq>(&mut self, key: &str, value: T, default: T) {
        if value != default {
            self.value(key, value);
        }
    }

    fn word<W: Keyword>(&mut self, value: W, default: W) {
        self.flag(value.word(), value != default);
    }

    pub(super) fn flag(&mut self, word: &str, set: bool) {
        if set {
            self.put(word);
        }
    }

    fn flags<F: FlagWords>(&mut self, flags: F) {
        if !flags.is_empty() {
            for (flag, word) in F::words() {
                self.flag(&word, flags.contains(flag));
            }
        }
    }

    pub(super) fn bytes(&mut self, key: &str, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.value(key, hex(bytes));
        }
    }

    fn declare(&mut self, keyword: &str, label: &str, name: &[u8]) {
        self.line(format_args!("{keyword} {label}"));
        if implied_name(label).as_bytes() != name {
            self.value("name", escape(name));
        }
    }

    fn input(&mut self, input: Option<InputId>) {
        if let Some(input) = input {
            self.value("input", input.index());
        }
    }

    fn block(&self, id: BlockId) -> String {
        label_of(&self.labels.blocks, id)
    }

    fn table(&mut self, id: TableId) -> String {
        self.tables.label(id, "table", &mut self.labels)
    }

    fn reference(&mut self, to: Ref, default: Via) -> String {
        let target = match to.target {
            Target::Block(id) => self.block(id),
            Target::Data(id) => label_of(&self.labels.data, id),
            Target::Table(id) => self.table(id),
            Target::TableBase(id) => format!("%base.{}", self.table(id)),
            Target::Symbol(id) => label_of(&self.labels.symbols, id),
            Target::Marker(marker @ (Marker::SectionStart(id) | Marker::SectionEnd(id))) => {
                format!("%{}.{}", marker.word(), label_of(&self.labels.sections, id))
            }
            Target::Marker(marker) => format!("%{}", marker.word()),
            Target::Absolute => "%absolute".into(),
        };
        let mut text = target + &signed(to.offset);
        if to.via != default || to.addend != 0 {
            text = format!("{}({text}){}", to.via.word(), signed(to.addend.into()));
        }
        match to.anchor {
            Some(anchor) => format!("{text}^{}", self.block(anchor)),
            None => text,
        }
    }

    pub(super) fn direct(&mut self, key: &str, to: Option<Ref>) {
        if let Some(to) = to {
            let text = self.reference(to, Via::Direct);
            self.value(key, text);
        }
    }

    fn header(&mut self) {
        let program = self.program;
        self.line(format_args!("target {}", program.arch));
        self.flags(program.protections);
        if program.interface.header_flags != 0 {
            self.value("header_flags", program.interface.header_flags);
        }
        self.direct("init", program.interface.init);
        self.direct("fini", program.interface.fini);
        self.direct("entry", program.interface.entry);
        if let Some(path) = &program.interface.interpreter {
            self.value("interpreter", escape(path));
        }
        self.flag("fixed", program.kind == OutputKind::FixedAddress);
        for library in &program.interface.needed {
            self.line(format_args!("needed {}", escape(library)));
            self.flag("glibc", program.interface.glibc.as_ref() == Some(library));
        }
        for version in &program.interface.versions {
            self.line(format_args!("version {}", escape(&version.name)));
            for parent in &version.parents {
                self.put(escape(parent));
            }
        }
        for (kind, value) in &program.interface.properties {
            self.line(format_args!("property {kind:#x}"));
            self.bytes("value", value);
        }
        for input in program.inputs.values() {
            self.line(format_args!("input {}", escape(input.name.as_bytes())));
        }
        for range in &program.origins {
            self.line(format_args!(
                "origins {} {} input={}",
                range.start.0,
                escape(&range.section),
                range.input.index()
            ));
        }
        for (id, section) in program.sections.iter() {
            self.declare(
                "section",
                &label_of(&self.labels.sections, id),
                &section.name,
            );
            self.number("kind", section.kind, 0);
            self.number("flags", section.flags, 0);
        }
        for (id, symbol) in program.symbols.iter() {
            if symbol.scope != Scope::Local || symbol.definition.is_some() {
                self.symbol(id, symbol);
            }
        }
        for &id in program
            .symbol_order
            .iter()
            .filter(|&&id| program.symbols[id].definition.is_some())
        {
            let symbol = self.reference(Ref::direct(Target::Symbol(id)), Via::Direct);
            self.line(format_args!("order {symbol}"));
        }
        if let Some(rigid) = &program.rigid {
            self.rigid(rigid);
        }
    }

    fn symbol(&mut self, id: SymbolId, symbol: &Symbol) {
        self.declare("symbol", &label_of(&self.labels.symbols, id), &symbol.name);
        self.word(symbol.scope, Scope::Local);
        self.word(symbol.kind, SymbolKind::Untyped);
        self.flag("variant-call", symbol.variant_call);
        self.flag("copied", self.program.interface.copies.contains(&id));
        self.word(symbol.binding, Binding::Global);
        self.word(symbol.visibility, Visibility::Default);
        match &symbol.version {
            Version::None => {}
            Version::Default(name) => self.value("version", escape(name)),
            Version::Old(name) => self.value("old-version", escape(name)),
            Version::Needed { library, version } => {
                self.value("version", escape(version));
                self.value("from", escape(library));
            }
        }
        self.direct("is", symbol.definition);
        self.number("size", symbol.size, 0);
    }

    fn interned(&mut self) {
        let program = self.program;
        for id in self.rows.order.clone() {
            self.line(format_args!("row {}", label_of(&self.rows.labels, id)));
            self.row(&program.rows[id]);
        }
        for id in self.actions.order.clone() {
            self.line(format_args!(
                "actions {}",
                label_of(&self.actions.labels, id)
            ));
            self.direct("personality", Some(program.actions[id].personality));
            for action in &program.actions[id].list {
                self.action(action);
            }
        }
        for id in self.tables.order.clone() {
            let table = &program.tables[id];
            self.line(format_args!(
                "table {} {}",
                label_of(&self.tables.labels, id),
                table.form.word()
            ));
            for &target in &table.targets {
                self.put(self.block(target));
            }
        }
    }

    fn row(&mut self, row: &Row) {
        match &row.cfa {
            Cfa::Offset { base, offset } => {
                self.value("cfa", format_args!("{}{}", base.0, signed(*offset)))
            }
            Cfa::Expression(bytes) => self.value("cfa", format_args!("expression({})", hex(bytes))),
        }
        for (reg, rule) in &row.rules {
            let rule = match rule {
                Rule::Undefined => "undefined()".into(),
                Rule::At(offset) => format!("at({offset})"),
                Rule::Is(offset) => format!("is({offset})"),
                Rule::In(other) => format!("in({})", other.0),
                Rule::AtExpression(bytes) => format!("at-expression({})", hex(bytes)),
                Rule::IsExpression(bytes) => format!("is-expression({})", hex(bytes)),
            };
            self.put(format_args!("{}={rule}", reg.0));
        }
        self.flag("signed", row.return_address_signed);
    }

    fn action(&mut self, action: &Action) {
        let (head, selector, types) = match action {
            Action::Cleanup => return self.put("cleanup"),
            Action::Catch {
                selector,
                type_info,
            } => ("catch", i64::from(*selector), type_info.as_slice()),
            Action::Filter { selector, allowed } => {
                ("filter", i64::from(*selector), allowed.as_slice())
            }
        };
        let types: String = types
            .iter()
            .map(|&to| format!(",{}", self.reference(to, Via::Direct)))
            .collect();
        self.put(format_args!("{head}({selector}{types})"));
    }

    fn function(&mut self, function: &Function) {
        let entry = function
            .blocks
            .first()
            .map_or_else(|| "?".into(), |&entry| self.block(entry));
        self.line("");
        self.declare("function", &entry, &function.name);
        self.word(function.set, self.program.arch.inst_set());
        self.number(
            "align",
            function.align,
            function.set.isa().alignment().into(),
        );
        self.word(function.identity, Identity::Significant);
        self.flag("retained", function.retained);
        self.input(function.input);
        let mut before = None;
        for (index, &id) in function.blocks.iter().enumerate() {
            if index > 0 {
                self.line(format_args!("{}:", self.block(id)));
            }
            let block = &self.program.blocks[id];
            if block.align > 1 {
                self.line(format_args!("  align {}", block.align));
            }
            for inst in &block.insts {
                self.inst(inst, before.replace(inst));
            }
            match &block.cases {
                Cases::None => {}
                Cases::Table(table) => {
                    let table = self.table(*table);
                    self.line(format_args!("  switch {table}"));
                }
                Cases::Labels(labels) => {
                    self.line("  cases");
                    for &label in labels.iter() {
                        self.put(self.block(label));
                    }
                }
            }
            if let Some(next) = block.next {
                self.line(format_args!("  goto {}", self.block(next)));
            }
        }
    }

    fn inst(&mut self, inst: &Inst, before: Option<&Inst>) {
        let (unwind, origin) = inherited(before);
        self.line(format_args!("  {}", hex(&inst.op.code)));
        if let Some(fixup) = inst.op.fixup {
            self.value("fix", fixup_word(fixup));
        }
        if let Some(operand) = inst.operand() {
            let text = self.reference(operand, default_via(&inst.op));
            self.value("to", text);
        }
        if inst.unwind != unwind {
            let text = match inst.unwind {
                Unwind::Row(row) => self.rows.label(row, "r", &mut self.labels),
                Unwind::DontCare => "any".into(),
                Unwind::Absent => "none".into(),
            };
            self.value("unwind", text);
        }
        self.flag("nothrow", inst.handler() == Handler::Never);
        if let Some(actions) = inst.handler().actions() {
            let actions = self.actions.label(actions, "a", &mut self.labels);
            self.value(
                if inst.handler().pad().is_some() {
                    "actions"
                } else {
                    "unlisted"
                },
                actions,
            );
        }
        if let Handler::Land { pad, args_size, .. } = inst.handler() {
            self.value("pad", self.block(pad));
            self.number("args", args_size, 0);
        }
        self.flags(inst.marks);
        self.origin(inst.origin, origin);
        self.put(format_args!("; {}", inst.op.isa().listing(&inst.op)));
    }

    fn origin(&mut self, origin: Origin, default: Origin) {
        match origin {
            _ if origin == default => {}
            Origin::NONE => self.value("origin", "none"),
            Origin(number) => self.value("origin", number),
        }
    }

    fn data(&mut self, id: DataId) {
        let data = &self.program.data[id];
        self.line("");
        self.declare("data", &label_of(&self.labels.data, id), &data.name);
        match data.placement {
            Placement::Named(section) => {
                self.value("section", label_of(&self.labels.sections, section))
            }
            placement => self.word(placement, Placement::ReadOnly),
        }
        self.number("align", data.align, 1);
        self.number("phase", data.phase, 0);
        self.word(data.identity, Identity::Significant);
        self.flag("retained", data.retained);
        self.input(data.input);
        match &data.contents {
            Contents::Zeros(size) => self.value("zeros", size),
            Contents::Bytes(bytes) => {
                for bytes in bytes.chunks(BYTES_PER_LINE) {
                    self.line(format_args!("  bytes {}", hex(bytes)));
                }
            }
        }
        for fixup in &data.fixups {
            self.line(format_args!(
                "  fixup {} fix={}",
                fixup.offset,
                fixup_word(fixup.fixup)
            ));
            self.direct("to", Some(fixup.to));
        }
        if let Some(opaque) = &data.opaque {
            self.opaque(opaque);
        }
    }

    fn opaque(&mut self, opaque: &Opaque) {
        self.line(format_args!("  opaque {}", opaque.producer.word()));
        self.origin(opaque.origin, Origin::NONE);
        if !opaque.reason.is_empty() {
            for word in opaque.reason.split(' ') {
                self.put(escape(word.as_bytes()));
            }
        }
        for label in &opaque.labels {
            self.line(format_args!(
                "  label {} {}",
                label.offset,
                escape(&label.name)
            ));
            self.number("size", label.size, 0);
            match label.kind {
                LabelKind::Function(identity) => {
                    self.put("function");
                    self.word(identity, Identity::Significant);
                }
                LabelKind::Object => self.put("object"),
                LabelKind::Untyped => {}
                LabelKind::CodeStarts(set) => self.put(set.word()),
                LabelKind::DataStarts => self.put("data"),
            }
        }
        for frame in &opaque.frames {
            let cie = &frame.cie;
            self.line(format_args!("  frame {} size={}", frame.offset, frame.size));
            self.number("code-align", cie.code_alignment, 1);
            self.number("data-align", cie.data_alignment, 0);
            self.value("return", cie.return_column.0);
            if !cie.traits.is_empty() {
                self.value("traits", escape(&cie.traits));
            }
            self.direct("personality", cie.personality);
            self.direct("lsda", frame.lsda);
            self.bytes("initial", &cie.instructions);
            self.bytes("rules", &frame.instructions);
        }
    }
}

/// The row and origin of an instruction that states neither.
pub fn inherited(before: Option<&Inst>) -> (Unwind, Origin) {
    before.map_or((Unwind::Absent, Origin::NONE), |inst| {
        (
            inst.unwind,
            Origin(inst.origin.0.saturating_add(inst.op.code.len() as u32)),
        )
    })
}

pub fn default_via(op: &sotrim_isa::Op) -> Via {
    if op.flow.is_direct() {
        Via::Call
    } else {
        Via::Direct
    }
}
