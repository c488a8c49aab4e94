//! Looks for the homes that make the whole module cheapest, one function at a time.

use super::price::{Estimator, Price, Prices};
use super::{Function, Homes, knob};

/// Gives each function its homes, among the first `home_count`.
pub fn choose(
    functions: &[Function],
    home_count: usize,
    result_is_first_argument: bool,
) -> Vec<Homes> {
    let real = Prices {
        save: knob("SAVE", 10),
        unsave: knob("UNSAVE", 5),
        lost_tail_call: knob("TAIL", 10),
        frame: knob("FRAME", 20),
        result_is_first_argument,
    };
    let hopeful = Prices {
        save: 0,
        unsave: knob("HOPE", 20),
        lost_tail_call: 0,
        frame: 0,
        ..real
    };
    let mut search = Search::new(functions);
    search.descend(&real, 0);
    let before: Price = search.prices.iter().sum();
    for count in 1..=home_count {
        if knob("HOPE", 20) > 0 {
            search.descend(&hopeful, count);
        }
        search.descend(&real, count);
    }
    if knob("SAY", 0) > 0 {
        eprintln!(
            "homes: {before} -> {} in {} of {} functions",
            search.prices.iter().sum::<Price>(),
            search
                .homes
                .iter()
                .filter(|it| **it != Homes::default())
                .count(),
            functions.iter().filter(|it| !it.movable.is_empty()).count()
        );
    }
    search.homes
}

struct Search<'a> {
    functions: &'a [Function],
    /// For each function, itself and its callers: those whose price its homes bear on.
    concerned: Vec<Vec<usize>>,
    /// The functions that may have homes, those with the most callers first.
    order: Vec<usize>,
    homes: Vec<Homes>,
    prices: Vec<Price>,
    estimator: Estimator,
}

impl<'a> Search<'a> {
    fn new(functions: &'a [Function]) -> Self {
        let mut concerned: Vec<Vec<usize>> = (0..functions.len()).map(|it| vec![it]).collect();
        for (caller, function) in functions.iter().enumerate() {
            for callee in function.calls.iter().filter_map(|call| call.callee) {
                if callee != caller && concerned[callee].last() != Some(&caller) {
                    concerned[callee].push(caller);
                }
            }
        }
        let mut order: Vec<usize> = (0..functions.len())
            .filter(|&it| !functions[it].movable.is_empty())
            .collect();
        order.sort_by_key(|&it| std::cmp::Reverse(concerned[it].len()));
        Search {
            functions,
            concerned,
            order,
            homes: vec![Homes::default(); functions.len()],
            prices: vec![0; functions.len()],
            estimator: Estimator::default(),
        }
    }

    fn price(&mut self, function: usize, prices: &Prices) -> Price {
        let own = &self.homes[function];
        (self.estimator).price(&self.functions[function], own, &self.homes, prices)
    }

    fn descend(&mut self, prices: &Prices, home_count: usize) {
        for function in 0..self.functions.len() {
            self.prices[function] = self.price(function, prices);
        }
        for _ in 0..knob("SWEEPS", 4) {
            let mut has_changed = false;
            for function in self.order.clone() {
                has_changed |= self.improve(function, prices, home_count);
            }
            if !has_changed {
                break;
            }
        }
    }

    /// Tries each parameter in each home, and each home empty.
    fn improve(&mut self, function: usize, prices: &Prices, home_count: usize) -> bool {
        let mut has_changed = false;
        for home in 0..home_count {
            let movable = self.functions[function].movable.iter().copied().map(Some);
            for slot in movable.chain([None]) {
                let old = self.homes[function];
                let mut new = old.map(|it| if it == slot { None } else { it });
                new[home] = slot;
                if new != old {
                    has_changed |= self.adopt_if_cheaper(function, new, prices);
                }
            }
        }
        has_changed
    }

    fn adopt_if_cheaper(&mut self, function: usize, new: Homes, prices: &Prices) -> bool {
        let old = std::mem::replace(&mut self.homes[function], new);
        let concerned = self.concerned[function].clone();
        let after: Vec<Price> = concerned.iter().map(|&it| self.price(it, prices)).collect();
        let before: Price = concerned.iter().map(|&it| self.prices[it]).sum();
        let count = |homes: Homes| homes.iter().flatten().count() as Price * knob_home();
        if after.iter().sum::<Price>() + count(new) >= before + count(old) {
            self.homes[function] = old;
            return false;
        }
        for (it, price) in concerned.into_iter().zip(after) {
            self.prices[it] = price;
        }
        true
    }
}

fn knob_home() -> Price {
    static IT: std::sync::OnceLock<Price> = std::sync::OnceLock::new();
    *IT.get_or_init(|| knob("EACH", 1))
}
