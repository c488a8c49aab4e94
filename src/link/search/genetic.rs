//! A steady-state genetic search for the cheapest of many combinations of choices.

/// For each gene, which of its alternatives is chosen. Zero is the default.
pub type Genome = Vec<usize>;

/// How many of the best genomes so far may become parents.
const PARENTS: usize = 4;
/// How often to look for a genome that has not been tried, before taking the space to be used up.
const ATTEMPTS: usize = 1000;

pub struct GeneticSearch {
    /// How many values each gene has, the default included.
    values: Vec<usize>,
    random: fastrand::Rng,
    /// Cheapest first. Of two that cost the same, the one with fewer changes comes first.
    tried: Vec<(u64, Genome)>,
    /// To be tried before any is bred.
    hunch: Option<Genome>,
}

impl GeneticSearch {
    pub fn new(values: Vec<usize>, default_cost: u64, hunch: Genome, seed: u64) -> GeneticSearch {
        let tried = vec![(default_cost, vec![0; values.len()])];
        GeneticSearch {
            values,
            random: fastrand::Rng::with_seed(seed),
            tried,
            hunch: Some(hunch),
        }
    }

    /// A genome that has not been tried, if one can be found.
    pub fn propose(&mut self) -> Option<Genome> {
        for _ in 0..ATTEMPTS {
            let genome = self.hunch.take().unwrap_or_else(|| self.breed());
            if self.tried.iter().all(|(_, old)| *old != genome) {
                return Some(genome);
            }
        }
        None
    }

    pub fn record(&mut self, genome: Genome, cost: u64) {
        self.tried.push((cost, genome));
        self.tried.sort_by_key(|(cost, genome)| {
            (*cost, genome.iter().filter(|&&value| value != 0).count())
        });
    }

    pub fn best(&self) -> &(u64, Genome) {
        &self.tried[0]
    }

    /// `usize` is drawn differently on 32-bit hosts, which would then find another winner.
    fn below(&mut self, limit: usize) -> usize {
        self.random.u32(..limit as u32) as usize
    }

    /// The better of two random candidates, by its place among those tried.
    fn parent(&mut self) -> usize {
        let candidates = PARENTS.min(self.tried.len());
        self.below(candidates).min(self.below(candidates))
    }

    /// Crosses two parents, and mutates up to three genes.
    fn breed(&mut self) -> Genome {
        let (mother, father) = (self.parent(), self.parent());
        let mut child = Genome::new();
        for gene in 0..self.values.len() {
            let parent = if self.random.bool() { mother } else { father };
            child.push(self.tried[parent].1[gene]);
        }
        for _ in 0..(1 + self.below(3)).min(child.len()) {
            let gene = self.below(child.len());
            child[gene] = (child[gene] + 1 + self.below(self.values[gene] - 1)) % self.values[gene];
        }
        child
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(
        values: &[usize],
        seed: u64,
        trials: usize,
        cost: impl Fn(&Genome) -> u64,
    ) -> GeneticSearch {
        let mut search = GeneticSearch::new(
            values.to_vec(),
            cost(&vec![0; values.len()]),
            vec![1; values.len()],
            seed,
        );
        for _ in 0..trials {
            let Some(genome) = search.propose() else {
                break;
            };
            let cost = cost(&genome);
            search.record(genome, cost);
        }
        search
    }

    #[test]
    fn it_finds_a_hidden_genome_and_repeats_exactly() {
        let hidden = [2, 0, 1, 2, 0, 0, 1, 2];
        let distance = |genome: &Genome| {
            genome
                .iter()
                .zip(hidden)
                .filter(|&(&value, goal)| value != goal)
                .count() as u64
        };
        for seed in 0..10 {
            let search = run(&[3; 8], seed, 300, distance);
            assert_eq!(search.best(), &(0, hidden.to_vec()));
            assert_eq!(search.tried, run(&[3; 8], seed, 300, distance).tried);
        }
    }

    #[test]
    fn a_small_space_is_tried_once_and_a_tie_goes_to_the_default() {
        let search = run(&[2, 2], 0, 100, |_| 7);
        assert_eq!(search.tried.len(), 4);
        assert_eq!(search.best(), &(7, vec![0, 0]));
    }
}
