//! The check of meaning: what it catches, and what a link does about a failure.

mod alarms;
mod fallback;
mod history;
mod mutants;
mod reproduce;
