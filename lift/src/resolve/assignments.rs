//! Symbols that `--defsym` and scripts define.

use sotrim_cfg::{SymbolKind, Visibility};

use super::Resolution;
use super::globals::{Definition, GlobalId, Strength, Use};
use crate::Error;
use crate::read::object::Home;
use crate::script::{Assignment, Expression, Operator, parse_defsym};

/// A number, or a distance from a symbol whose address only the layout knows.
#[derive(Clone, Copy)]
struct Value {
    base: Option<GlobalId>,
    offset: i64,
}

/// A symbol that was defined by another, with the site of its assignment.
pub(super) type Alias = (GlobalId, String);

fn error(site: &str, cause: impl Into<String>) -> Error {
    Error::Option { option: site.to_owned(), cause: cause.into() }
}

impl Resolution<'_> {
    /// Runs before any file is loaded, so that no archive member is loaded for an assigned symbol, and one is for each
    /// symbol that an assignment needs. Returns the command line's assignments, and then `scripted`.
    pub(super) fn declare_assignments(&mut self, scripted: Vec<Assignment>) -> Result<Vec<Assignment>, Error> {
        let options = self.options;
        let defsyms = options.defsyms.iter().map(|text| parse_defsym(text, options.flavour));
        let assignments: Vec<_> = defsyms.chain(scripted.into_iter().map(Ok)).collect::<Result<_, _>>()?;
        for assignment in assignments.iter().filter(|assignment| !assignment.is_provided) {
            let Some(needs) = assignment.value.symbols() else { continue };
            for name in needs {
                self.want(name);
            }
            let id = self.intern_text(&assignment.name);
            (self.globals[id].definition, self.globals[id].strength) = (Definition::Alias(id), Strength::CommandLine);
        }
        Ok(assignments)
    }

    /// Runs once the inputs are loaded. One assignment may refer to a symbol that another provides, so it repeats.
    pub(super) fn assign(&mut self, mut assignments: Vec<Assignment>) -> Result<Vec<Alias>, Error> {
        let mut aliases = Vec::new();
        loop {
            let count = assignments.len();
            let mut waiting = Vec::new();
            for assignment in assignments {
                let id = self.intern_text(&assignment.name);
                let global = &self.globals[id];
                let is_open = !global.definition.is_here() && (global.used != Use::None || global.wanted);
                if assignment.is_provided && !is_open {
                    waiting.push(assignment);
                } else {
                    self.assign_one(id, &assignment)?;
                    aliases.push((id, assignment.site));
                }
            }
            if waiting.len() == count {
                return Ok(aliases);
            }
            assignments = waiting;
        }
    }

    fn assign_one(&mut self, id: GlobalId, assignment: &Assignment) -> Result<(), Error> {
        let Value { base, offset } = self.evaluate(&assignment.value, &assignment.site)?;
        let global = &mut self.globals[id];
        if assignment.is_hidden {
            global.restrict(Visibility::Hidden);
        }
        // `name = DEFINED(name) ? name : 1` leaves an input's definition alone.
        if base != Some(id) || offset != 0 {
            (global.definition, global.offset) = (base.map_or(Definition::Absolute, Definition::Alias), offset);
            (global.strength, global.kind) = (Strength::CommandLine, SymbolKind::Untyped);
            global.binding = sotrim_cfg::Binding::Global;
        }
        Ok(())
    }

    fn evaluate(&mut self, expression: &Expression, site: &str) -> Result<Value, Error> {
        let number = |offset| Value { base: None, offset };
        let not_a_number = || error(site, "an address can only have a number added to it or taken from it");
        match expression {
            Expression::Number(value) => Ok(number(*value)),
            Expression::Symbol(name) => self.value_of(name),
            Expression::Defined(name) => {
                let id = self.intern_text(name);
                let definition = self.globals[id].definition;
                Ok(number((definition.is_here() && definition != Definition::Alias(id)).into()))
            }
            Expression::Choice(parts) => match self.evaluate(&parts[0], site)? {
                Value { base: None, offset } => self.evaluate(&parts[if offset == 0 { 2 } else { 1 }], site),
                Value { base: Some(_), .. } => Err(not_a_number()),
            },
            Expression::Binary(operator, sides) => {
                let (left, right) = (self.evaluate(&sides[0], site)?, self.evaluate(&sides[1], site)?);
                let base = match (left.base, operator, right.base) {
                    (None, _, None) => None,
                    (base, Operator::Add | Operator::Subtract, None) | (None, Operator::Add, base) => base,
                    _ => return Err(not_a_number()),
                };
                let offset =
                    operator.apply(left.offset, right.offset).ok_or_else(|| error(site, "division by zero"))?;
                Ok(Value { base, offset })
            }
        }
    }

    fn value_of(&mut self, name: &str) -> Result<Value, Error> {
        let id = self.want(name);
        self.satisfy(vec![id])?;
        let offset = self.globals[id].offset;
        Ok(match self.globals[id].definition {
            Definition::Absolute => Value { base: None, offset },
            Definition::Alias(base) => Value { base: Some(base), offset },
            Definition::Object { object, symbol } if self.object(object).symbols[symbol].home == Home::Absolute => {
                Value { base: None, offset: self.object(object).symbols[symbol].value as i64 }
            }
            _ => Value { base: Some(id), offset: 0 },
        })
    }

    /// Gives each alias the definition that it leads to. It runs once bitcode is compiled.
    pub(super) fn settle_aliases(&mut self, aliases: &[Alias]) -> Result<(), Error> {
        // An assignment takes in those before it, so what is left are references to later ones.
        for (id, site) in aliases.iter().rev() {
            for _ in 0..aliases.len() {
                let Definition::Alias(base) = self.globals[*id].definition else { break };
                let base = &self.globals[self.globals.canonical(base)];
                if !base.definition.is_here() {
                    return Err(error(site, format!("no input defines {}", base.display(self.options.raw_names))));
                }
                let (definition, offset, kind, variant_call) =
                    (base.definition, base.offset, base.kind, base.variant_call);
                let alias = &mut self.globals[*id];
                // A place inside something is not a thing of that kind.
                let kind = if alias.offset == 0 || kind == SymbolKind::Tls { kind } else { SymbolKind::Untyped };
                (alias.definition, alias.offset, alias.kind) = (definition, alias.offset.wrapping_add(offset), kind);
                alias.variant_call |= variant_call;
            }
            if matches!(self.globals[*id].definition, Definition::Alias(_)) {
                let first = aliases.iter().find(|(id, _)| matches!(self.globals[*id].definition, Definition::Alias(_)));
                return Err(error(first.map_or(site, |(_, site)| site), "the symbol is defined in terms of itself"));
            }
        }
        Ok(())
    }
}
