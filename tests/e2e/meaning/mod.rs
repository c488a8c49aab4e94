//! The check of meaning: what it catches, and what a link does about a failure.

mod fallback;
mod alarms;
mod history;
mod mutants;
mod reproduce;
