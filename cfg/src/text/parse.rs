//! Reads a program from text. It checks the syntax and the labels; the rest is the verifier's job.

use rustc_hash::FxHashMap;
use sotrim_isa::{Arch, Base, Code, DwarfReg, Field, Fixup, Via};

use super::ParseError;
use super::labels::implied_name;
use super::line::{TextLine, applied, displaced, name};
use super::print::{default_via, inherited};
use super::words::{Keyword, fields, number, unescape, unhex};
use crate::*;

pub(super) type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Result<Program, ParseError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let lines: Vec<_> = text
        .lines()
        .zip(1..)
        .filter_map(|(text, number)| Some((number, TextLine::new(text)?)))
        .collect();
    let arch = match lines.first().cloned() {
        Some((number, mut line)) if line.keyword == "target" => {
            let name = line.next("a machine").unwrap_or_default();
            let arch = Arch::ALL.into_iter().find(|arch| arch.name() == name);
            arch.ok_or_else(|| ParseError {
                line: number,
                cause: format!("unknown target `{name}`"),
            })?
        }
        first => {
            let line = first.map_or(1, |(number, _)| number);
            return Err(ParseError {
                line,
                cause: "the text must start with `target`".into(),
            });
        }
    };
    let mut parser = Parser {
        program: Program::new(arch),
        fields: fields(arch),
        labels: FxHashMap::default(),
        counts: FxHashMap::default(),
        open: Open::Nothing,
    };
    // Labels may be used before the line that defines them, and rows and actions get their index
    // from their content.
    for stage in [Parser::declare, Parser::intern, Parser::define] {
        for (number, line) in &lines {
            stage(&mut parser, line.clone()).map_err(|cause| ParseError {
                line: *number,
                cause,
            })?;
        }
    }
    Ok(parser.program)
}

/// What a label names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum LabelSort {
    Block,
    Data,
    Table,
    Symbol,
    Section,
    Row,
    Actions,
}

/// What an indented line adds to.
#[derive(Clone, Copy)]
enum Open {
    Nothing,
    Block { id: BlockId, last: Option<Inst> },
    Data(DataId),
}

pub(super) struct Parser<'t> {
    pub(super) program: Program,
    fields: Vec<(String, Field)>,
    labels: FxHashMap<&'t str, (LabelSort, usize)>,
    counts: FxHashMap<LabelSort, usize>,
    open: Open,
}

impl<'t> Parser<'t> {
    fn bind(&mut self, label: &'t str, kind: LabelSort, index: usize) -> Parsed<()> {
        match self.labels.insert(label, (kind, index)) {
            Some(_) => Err(format!("`{label}` is defined twice")),
            None => Ok(()),
        }
    }

    pub(super) fn find<I: Id>(&self, kind: LabelSort, label: &str) -> Parsed<I> {
        match self.labels.get(label) {
            Some(&(found, index)) if found == kind => Ok(I::new(index)),
            _ => Err(format!(
                "no {} has the label `{label}`",
                format!("{kind:?}").to_lowercase()
            )),
        }
    }

    fn blocks(&self, line: &mut TextLine) -> Parsed<Vec<BlockId>> {
        line.rest()
            .into_iter()
            .map(|label| self.find(LabelSort::Block, label))
            .collect()
    }

    fn declare(&mut self, mut line: TextLine<'t>) -> Parsed<()> {
        let kind = match line.keyword {
            "function" => LabelSort::Block,
            "data" => LabelSort::Data,
            "table" => LabelSort::Table,
            "symbol" => LabelSort::Symbol,
            "section" => LabelSort::Section,
            keyword if keyword.ends_with(':') => LabelSort::Block,
            _ => return Ok(()),
        };
        let label = line
            .keyword
            .strip_suffix(':')
            .map_or_else(|| line.next("a label"), Ok)?;
        let count = self.counts.entry(kind).or_default();
        let index = std::mem::replace(count, *count + 1);
        self.bind(label, kind, index)
    }

    fn intern(&mut self, mut line: TextLine<'t>) -> Parsed<()> {
        match line.keyword {
            "row" => {
                let label = line.next("a label")?;
                let id = self.program.rows.intern(row(&mut line)?);
                self.bind(label, LabelSort::Row, id.index())
            }
            "actions" => {
                let label = line.next("a label")?;
                let personality = self.direct(line.required("personality")?)?;
                let list = line
                    .rest()
                    .into_iter()
                    .map(|word| self.action(word))
                    .collect::<Parsed<_>>()?;
                let id = self.program.actions.intern(Actions { personality, list });
                self.bind(label, LabelSort::Actions, id.index())
            }
            _ => Ok(()),
        }
    }

    fn action(&self, word: &str) -> Parsed<Action> {
        let Some((head, inside, "")) = applied(word) else {
            return if word == "cleanup" {
                Ok(Action::Cleanup)
            } else {
                Err(format!("unknown action `{word}`"))
            };
        };
        let mut parts = inside.split(',');
        let selector = parts.next().unwrap_or_default();
        let mut types = parts
            .map(|part| self.direct(part))
            .collect::<Parsed<Vec<_>>>()?;
        match head {
            "catch" if types.len() <= 1 => Ok(Action::Catch {
                selector: number(selector)?,
                type_info: types.pop(),
            }),
            "filter" => Ok(Action::Filter {
                selector: number(selector)?,
                allowed: types,
            }),
            _ => Err(format!("unknown action `{word}`")),
        }
    }

    pub(super) fn direct(&self, word: &str) -> Parsed<Ref> {
        self.reference(word, Via::Direct)
    }

    fn reference(&self, word: &str, default: Via) -> Parsed<Ref> {
        let (word, anchor) = match word.split_once('^') {
            Some((word, anchor)) => (word, Some(self.find(LabelSort::Block, anchor)?)),
            None => (word, None),
        };
        let (via, place, addend) = match applied(word) {
            Some((via, place, addend)) => (
                known(via)?,
                place,
                if addend.is_empty() {
                    0
                } else {
                    number(addend)?
                },
            ),
            None => (default, word, 0),
        };
        let (target, offset) = displaced(place)?;
        Ok(Ref {
            target: self.target(target)?,
            offset,
            via,
            addend,
            anchor,
        })
    }

    fn target(&self, word: &str) -> Parsed<Target> {
        let Some(special) = word.strip_prefix('%') else {
            return match self.labels.get(word) {
                Some(&(LabelSort::Block, index)) => Ok(Target::Block(Id::new(index))),
                Some(&(LabelSort::Data, index)) => Ok(Target::Data(Id::new(index))),
                Some(&(LabelSort::Table, index)) => Ok(Target::Table(Id::new(index))),
                Some(&(LabelSort::Symbol, index)) => Ok(Target::Symbol(Id::new(index))),
                _ => Err(format!(
                    "no block, data, table or symbol has the label `{word}`"
                )),
            };
        };
        Ok(match special.split_once('.') {
            Some(("base", table)) => Target::TableBase(self.find(LabelSort::Table, table)?),
            Some(("start", section)) => Target::Marker(Marker::SectionStart(
                self.find(LabelSort::Section, section)?,
            )),
            Some(("end", section)) => {
                Target::Marker(Marker::SectionEnd(self.find(LabelSort::Section, section)?))
            }
            _ if special == "absolute" => Target::Absolute,
            _ => Target::Marker(known(special)?),
        })
    }

    fn fixup(&self, word: &str) -> Parsed<Fixup> {
        let (field, base) = word
            .split_once(':')
            .ok_or_else(|| format!("`{word}` is not `field:base`"))?;
        let found = self.fields.iter().find(|(name, _)| name == field);
        Ok(Fixup {
            field: found.ok_or_else(|| format!("unknown field `{field}`"))?.1,
            base: known::<Base>(base)?,
        })
    }

    fn define(&mut self, mut line: TextLine<'t>) -> Parsed<()> {
        match line.keyword {
            "row" | "actions" => return Ok(()),
            "target" => {
                line.next("a machine")?;
                self.program.protections = line.flags();
                self.program.interface.header_flags =
                    line.read("header_flags", number)?.unwrap_or(0);
                self.program.interface.init = line.read("init", |word| self.direct(word))?;
                self.program.interface.fini = line.read("fini", |word| self.direct(word))?;
                self.program.interface.entry = line.read("entry", |word| self.direct(word))?;
                self.program.interface.interpreter = line.read("interpreter", name)?;
                if line.flag("fixed") {
                    self.program.kind = OutputKind::FixedAddress;
                }
            }
            "needed" => {
                let library = line.next_name()?;
                if line.flag("glibc") {
                    self.program.interface.glibc = Some(library.clone());
                }
                self.program.interface.needed.push(library);
            }
            "version" => {
                let own = line.next_name()?;
                let parents = line.rest().into_iter().map(name).collect::<Parsed<_>>()?;
                self.program
                    .interface
                    .versions
                    .push(VersionDefinition { name: own, parents });
            }
            "property" => {
                let kind = number(line.next("a type")?)?;
                self.program
                    .interface
                    .properties
                    .insert(kind, line.read("value", unhex)?.unwrap_or_default());
            }
            "order" => match self.direct(line.next("a symbol")?)?.target {
                Target::Symbol(symbol) => self.program.symbol_order.push(symbol),
                _ => return Err("`order` takes a symbol".into()),
            },
            "input" => {
                _ = self.program.inputs.push(Input {
                    name: line.next_name()?.to_string(),
                })
            }
            "origins" => {
                let (start, section) = (Origin(number(line.next("a number")?)?), line.next_name()?);
                let input = Id::new(number::<u32>(line.required("input")?)? as usize);
                self.program.origins.push(OriginRange {
                    start,
                    input,
                    section,
                });
            }
            "section" => {
                let name = declared_name(&mut line)?;
                let section = NamedSection {
                    name,
                    kind: line.number("kind", 0)?,
                    flags: line.number("flags", 0)?,
                };
                self.program.sections.push(section);
            }
            "table" => {
                line.next("a label")?;
                let table = JumpTable {
                    form: known(line.next("a form")?)?,
                    targets: self.blocks(&mut line)?,
                };
                self.program.tables.push(table);
            }
            "rigid" => self.rigid(&mut line)?,
            "symbol" => self.symbol(&mut line)?,
            "function" => self.function(&mut line)?,
            "data" => self.data(&mut line)?,
            keyword => match self.open {
                Open::Block { id, last } if keyword.ends_with(':') => {
                    self.start_block(self.program.blocks[id].function, last);
                }
                Open::Block { id, last } => self.block_line(id, last, &mut line)?,
                Open::Data(id) => self.data_line(id, &mut line)?,
                Open::Nothing => {
                    return Err(format!("`{keyword}` is outside any function or data"));
                }
            },
        }
        line.finish()
    }

    fn symbol(&mut self, line: &mut TextLine) -> Parsed<()> {
        let own = declared_name(line)?;
        let version = match (line.read("version", name)?, line.read("from", name)?) {
            (Some(version), Some(library)) => Version::Needed { library, version },
            (Some(version), None) => Version::Default(version),
            (None, Some(_)) => return Err("`from=` needs `version=`".into()),
            (None, None) => line
                .read("old-version", name)?
                .map_or(Version::None, Version::Old),
        };
        let symbol = Symbol {
            name: own,
            scope: line.word().unwrap_or(Scope::Local),
            kind: line.word().unwrap_or(SymbolKind::Untyped),
            variant_call: line.flag("variant-call"),
            binding: line.word().unwrap_or(Binding::Global),
            visibility: line.word().unwrap_or(Visibility::Default),
            version,
            definition: line.read("is", |word| self.direct(word))?,
            size: line.number("size", 0)?,
        };
        let id = self.program.symbols.push(symbol);
        if line.flag("copied") {
            self.program.interface.copies.push(id);
        }
        Ok(())
    }

    fn function(&mut self, line: &mut TextLine) -> Parsed<()> {
        let name = declared_name(line)?;
        let set = line.word().unwrap_or(self.program.arch.inst_set());
        let id = self.program.functions.push(Function {
            name,
            input: input(line)?,
            set,
            blocks: Vec::new(),
            align: line.number("align", set.isa().alignment().into())?,
            identity: line.word().unwrap_or(Identity::Significant),
            retained: line.flag("retained"),
        });
        self.program.function_order.push(id);
        self.start_block(id, None);
        Ok(())
    }

    fn start_block(&mut self, function: FunctionId, last: Option<Inst>) {
        let id = self
            .program
            .blocks
            .push(Block::new(function, Vec::new(), None));
        self.program.functions[function].blocks.push(id);
        self.open = Open::Block { id, last };
    }

    fn block_line(&mut self, id: BlockId, last: Option<Inst>, line: &mut TextLine) -> Parsed<()> {
        if self.program.blocks[id].next.is_some() {
            return Err("a label must follow `goto`".into());
        }
        match line.keyword {
            "goto" => {
                self.program.blocks[id].next =
                    Some(self.find(LabelSort::Block, line.next("a label")?)?)
            }
            "align" => {
                let align = line.next("an alignment")?;
                self.program.blocks[id].align = align
                    .parse()
                    .map_err(|_| format!("`{align}` is no alignment"))?;
            }
            "switch" => {
                self.program.blocks[id].cases =
                    Cases::Table(self.find(LabelSort::Table, line.next("a table")?)?)
            }
            "cases" => self.program.blocks[id].cases = Cases::Labels(self.blocks(line)?),
            _ => {
                let inst = self.inst(self.program.blocks[id].function, last, line)?;
                self.program.blocks[id].insts.push(inst);
                self.open = Open::Block {
                    id,
                    last: Some(inst),
                };
            }
        }
        Ok(())
    }

    fn inst(&self, function: FunctionId, last: Option<Inst>, line: &mut TextLine) -> Parsed<Inst> {
        let bytes = unhex(line.keyword)?;
        if bytes.len() > Code::MAX_LEN {
            return Err(format!(
                "an instruction has at most {} bytes",
                Code::MAX_LEN
            ));
        }
        let fixup = line.read("fix", |word| self.fixup(word))?;
        let isa = self.program.functions[function].set.isa();
        let op = isa
            .restore(Code::new(&bytes), fixup)
            .map_err(|error| format!("`{}`: {error}", line.keyword))?;
        let (unwind, origin) = inherited(last.as_ref());
        let unwind = match line.value("unwind") {
            None => unwind,
            Some("any") => Unwind::DontCare,
            Some("none") => Unwind::Absent,
            Some(label) => Unwind::Row(self.find(LabelSort::Row, label)?),
        };
        let handler = if let Some(pad) = line.value("pad") {
            let actions = self.find(LabelSort::Actions, line.required("actions")?)?;
            Handler::Land {
                pad: self.find(LabelSort::Block, pad)?,
                actions,
                args_size: line.number("args", 0)?,
            }
        } else if let Some(actions) = line.value("unlisted") {
            Handler::Unlisted(self.find(LabelSort::Actions, actions)?)
        } else if line.flag("nothrow") {
            Handler::Never
        } else {
            Handler::Propagate
        };
        let operand = line.read("to", |word| self.reference(word, default_via(&op)))?;
        Ok(Inst {
            op,
            links: Links::new(operand, handler),
            unwind,
            origin: read_origin(line, origin)?,
            descent: None,
            marks: line.flags(),
        })
    }

    fn data(&mut self, line: &mut TextLine) -> Parsed<()> {
        let name = declared_name(line)?;
        let section = line.read("section", |label| self.find(LabelSort::Section, label))?;
        let id = self.program.data.push(Data {
            name,
            input: input(line)?,
            placement: section
                .map(Placement::Named)
                .or_else(|| line.word())
                .unwrap_or(Placement::ReadOnly),
            contents: line
                .read("zeros", number)?
                .map_or(Contents::Bytes(Vec::new()), Contents::Zeros),
            align: line.number("align", 1)?,
            phase: line.number("phase", 0)?,
            fixups: Vec::new(),
            identity: line.word().unwrap_or(Identity::Significant),
            retained: line.flag("retained"),
            opaque: None,
        });
        self.program.data_order.push(id);
        self.open = Open::Data(id);
        Ok(())
    }

    fn data_line(&mut self, id: DataId, line: &mut TextLine) -> Parsed<()> {
        match line.keyword {
            "bytes" => {
                let Contents::Bytes(bytes) = &mut self.program.data[id].contents else {
                    return Err("data with `zeros=` has no bytes".into());
                };
                for word in line.rest() {
                    bytes.extend(unhex(word)?);
                }
            }
            "fixup" => {
                let offset = number(line.next("an offset")?)?;
                let (fixup, to) = (
                    self.fixup(line.required("fix")?)?,
                    self.direct(line.required("to")?)?,
                );
                self.program.data[id]
                    .fixups
                    .push(DataFixup { offset, fixup, to });
            }
            "opaque" => {
                let (producer, origin) = (
                    known(line.next("a producer")?)?,
                    read_origin(line, Origin::NONE)?,
                );
                let words = line
                    .rest()
                    .into_iter()
                    .map(|word| Ok(name(word)?.to_string()));
                let reason = words.collect::<Parsed<Vec<_>>>()?.join(" ");
                let opaque = Opaque {
                    reason,
                    producer,
                    origin,
                    labels: Vec::new(),
                    frames: Vec::new(),
                };
                self.program.data[id].opaque = Some(Box::new(opaque));
            }
            "label" => self.opaque(id)?.labels.push(label(line)?),
            "frame" => {
                let frame = self.frame(line)?;
                self.opaque(id)?.frames.push(frame);
            }
            keyword => return Err(format!("unknown keyword `{keyword}`")),
        }
        Ok(())
    }

    fn opaque(&mut self, id: DataId) -> Parsed<&mut Opaque> {
        self.program.data[id]
            .opaque
            .as_deref_mut()
            .ok_or_else(|| "`opaque` must come first".into())
    }

    fn frame(&self, line: &mut TextLine) -> Parsed<RawFrame> {
        Ok(RawFrame {
            offset: number(line.next("an offset")?)?,
            size: line.number("size", 0)?,
            cie: RawCie {
                code_alignment: line.number("code-align", 1)?,
                data_alignment: line.number("data-align", 0)?,
                return_column: DwarfReg(number(line.required("return")?)?),
                traits: line.read("traits", unescape)?.unwrap_or_default(),
                personality: line.read("personality", |word| self.direct(word))?,
                instructions: line.read("initial", unhex)?.unwrap_or_default(),
            },
            instructions: line.read("rules", unhex)?.unwrap_or_default(),
            lsda: line.read("lsda", |word| self.direct(word))?,
        })
    }
}

fn known<W: Keyword>(word: &str) -> Parsed<W> {
    W::from_word(word).ok_or_else(|| {
        let words: Vec<_> = W::WORDS.iter().map(|pair| pair.1).collect();
        format!("`{word}` is not one of {}", words.join(", "))
    })
}

fn declared_name(line: &mut TextLine) -> Parsed<Name> {
    let label = line.next("a label")?;
    Ok(line
        .read("name", name)?
        .unwrap_or_else(|| implied_name(label).into()))
}

fn input(line: &mut TextLine) -> Parsed<Option<InputId>> {
    Ok(line
        .read("input", number::<u32>)?
        .map(|index| Id::new(index as usize)))
}

fn read_origin(line: &mut TextLine, default: Origin) -> Parsed<Origin> {
    let origin = line.read("origin", |word| {
        if word == "none" {
            Ok(Origin::NONE)
        } else {
            number(word).map(Origin)
        }
    })?;
    Ok(origin.unwrap_or(default))
}

fn label(line: &mut TextLine) -> Parsed<Label> {
    let (offset, name) = (number(line.next("an offset")?)?, line.next_name()?);
    let kind = if line.flag("function") {
        LabelKind::Function(line.word().unwrap_or(Identity::Significant))
    } else if line.flag("object") {
        LabelKind::Object
    } else if line.flag("data") {
        LabelKind::DataStarts
    } else {
        line.word()
            .map_or(LabelKind::Untyped, LabelKind::CodeStarts)
    };
    Ok(Label {
        name,
        offset,
        size: line.number("size", 0)?,
        kind,
    })
}

fn row(line: &mut TextLine) -> Parsed<Row> {
    let cfa = line.required("cfa")?;
    let cfa = match applied(cfa) {
        Some(("expression", bytes, "")) => Cfa::Expression(unhex(bytes)?),
        _ => {
            let (base, offset) = displaced(cfa)?;
            Cfa::Offset {
                base: DwarfReg(number(base)?),
                offset,
            }
        }
    };
    let mut row = Row {
        cfa,
        rules: Vec::new(),
        return_address_signed: line.flag("signed"),
    };
    for word in line.rest() {
        let (reg, rule) = word.split_once('=').unwrap_or_default();
        let rule = match applied(rule) {
            Some(("undefined", "", "")) => Rule::Undefined,
            Some(("at", offset, "")) => Rule::At(number(offset)?),
            Some(("is", offset, "")) => Rule::Is(number(offset)?),
            Some(("in", other, "")) => Rule::In(DwarfReg(number(other)?)),
            Some(("at-expression", bytes, "")) => Rule::AtExpression(unhex(bytes)?),
            Some(("is-expression", bytes, "")) => Rule::IsExpression(unhex(bytes)?),
            _ => return Err(format!("unknown rule `{word}`")),
        };
        row.set_rule(DwarfReg(number(reg)?), Some(rule));
    }
    Ok(row)
}
