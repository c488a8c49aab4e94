//! Estimates what a function spends on copies and saved registers, given everyone's homes.

use super::{Function, Homes, MOST_HOMES, Slot, Source, Value};

/// In tenths of a copy between registers.
pub type Price = i32;

const COPY: Price = 10;

#[derive(Clone, Copy)]
pub struct Prices {
    /// To save a register and restore it.
    pub save: Price,
    /// What not saving a register gains.
    pub unsave: Price,
    /// To call and return where a jump would have done.
    pub lost_tail_call: Price,
    /// To build a frame for that alone.
    pub frame: Price,
    pub result_is_first_argument: bool,
}

/// What a call needs in a home.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    Value(usize),
    /// Something that is made on the spot.
    Other,
}

/// Keeps its buffers from one estimate to the next.
#[derive(Default)]
pub struct Estimator {
    needs: Vec<[Need; MOST_HOMES]>,
    /// For each value, the home in which it stays all its life.
    residence: Vec<Option<usize>>,
    /// For each value, the last home for which that was decided.
    tried: Vec<Option<usize>>,
}

impl Estimator {
    pub fn price(
        &mut self,
        function: &Function,
        own: &Homes,
        all: &[Homes],
        prices: &Prices,
    ) -> Price {
        self.needs.clear();
        self.needs.extend(function.calls.iter().map(|call| {
            let homes = call.callee.map_or(Homes::default(), |callee| all[callee]);
            homes.map(|slot| match slot {
                Some(slot) => call.arguments[usize::from(slot)].map_or(Need::Other, Need::Value),
                None => Need::Nothing,
            })
        }));
        for list in [&mut self.residence, &mut self.tried] {
            list.clear();
            list.resize(function.values.len(), None);
        }
        let arriving = own.map(|slot| parameter(function, slot?));
        for (home, value) in arriving.iter().enumerate() {
            if let Some(value) = *value {
                self.settle(function, value, home);
            }
        }
        let mut total = 0;
        for (home, &arrives) in arriving.iter().enumerate() {
            total += self.saves(function, home, arrives, prices);
        }
        total += self.tail_calls(function, &arriving, prices);
        total += self.copies_at_definitions(function, &arriving);
        total + self.copies_at_calls(function, own, all, prices)
    }

    /// A value stays in a home unless a call during its life needs something else there.
    fn settle(&mut self, function: &Function, value: usize, home: usize) {
        if self.residence[value].is_some() || self.tried[value] == Some(home) {
            return;
        }
        self.tried[value] = Some(home);
        let allows = |&call: &u32| {
            let need = self.needs[call as usize][home];
            need == Need::Nothing || need == Need::Value(value)
        };
        if function.values[value].lives_across.iter().all(allows) {
            self.residence[value] = Some(home);
        }
    }

    /// A home that the function changes must be saved. One in which a value outlives a call stands
    /// in for another register that would be.
    fn saves(
        &mut self,
        function: &Function,
        home: usize,
        arrives: Option<usize>,
        prices: &Prices,
    ) -> Price {
        let mut is_changed = false;
        for call in 0..self.needs.len() {
            match self.needs[call][home] {
                Need::Nothing => {}
                Need::Other => is_changed = true,
                Need::Value(value) => {
                    is_changed |= Some(value) != arrives;
                    self.settle(function, value, home);
                }
            }
        }
        let mut residents = function.values.iter().zip(&self.residence);
        let stands_in = residents.any(|(value, at)| *at == Some(home) && is_long_lived(value));
        match (is_changed, stands_in) {
            (true, false) => prices.save,
            (false, true) => -prices.unsave,
            _ => 0,
        }
    }

    fn tail_calls(
        &self,
        function: &Function,
        arriving: &[Option<usize>; MOST_HOMES],
        prices: &Prices,
    ) -> Price {
        let hands_on = |needs: &[Need; MOST_HOMES]| {
            let mut pairs = needs.iter().zip(arriving);
            pairs.all(|(&need, arrives)| {
                need == Need::Nothing || Some(need) == arrives.map(Need::Value)
            })
        };
        let calls = function.calls.iter().zip(&self.needs);
        let lost = calls.filter(|(call, needs)| call.is_tail && !hands_on(needs));
        let lost = lost.count() as Price;
        let needs_frame = lost > 0 && function.calls.iter().all(|call| call.is_tail);
        lost * prices.lost_tail_call + Price::from(needs_frame) * prices.frame
    }

    fn copies_at_definitions(
        &self,
        function: &Function,
        arriving: &[Option<usize>; MOST_HOMES],
    ) -> Price {
        let is_copied = |(number, value): &(usize, &Value)| {
            let arrives_in = arriving.iter().position(|it| *it == Some(*number));
            match (value.source, self.residence[*number]) {
                (Source::Computed, _) => false,
                (_, Some(home)) => arrives_in != Some(home) || value.starts_variable,
                (_, None) => is_long_lived(value),
            }
        };
        function.values.iter().enumerate().filter(is_copied).count() as Price * COPY
    }

    fn copies_at_calls(
        &self,
        function: &Function,
        own: &Homes,
        all: &[Homes],
        prices: &Prices,
    ) -> Price {
        let mut copies = 0;
        for (place, call) in (0..).zip(&function.calls) {
            let homes = call.callee.map_or(Homes::default(), |callee| all[callee]);
            for (slot, number) in (0..).zip(call.arguments) {
                let Some(number) = number else { continue };
                let (value, wanted) = (&function.values[number], home_of(&homes, slot));
                let is_first_call = value.lives_across.first().is_none_or(|&it| it >= place);
                let is_there = match value.source {
                    _ if wanted.is_some() && wanted == self.residence[number] => true,
                    _ if !is_first_call => false,
                    Source::Parameter(from) => match home_of(own, from) {
                        Some(home) => wanted == Some(home),
                        None => wanted.is_none() && from == slot,
                    },
                    Source::Result => {
                        wanted.is_none() && slot == 0 && prices.result_is_first_argument
                    }
                    Source::Computed => !is_long_lived(value) && self.residence[number].is_none(),
                };
                copies += Price::from(!is_there);
            }
        }
        copies * COPY
    }
}

fn parameter(function: &Function, slot: Slot) -> Option<usize> {
    let is_it = |value: &Value| value.source == Source::Parameter(slot);
    function.values.iter().position(is_it)
}

fn home_of(homes: &Homes, slot: Slot) -> Option<usize> {
    homes.iter().position(|it| *it == Some(slot))
}

fn is_long_lived(value: &Value) -> bool {
    !value.lives_across.is_empty()
}
