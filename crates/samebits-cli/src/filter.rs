//! Choosing tensors or cases by name.

use std::borrow::Cow;
use std::convert::Infallible;

use clap::Args;
use wildmatch::WildMatch;

#[derive(Args, Clone)]
pub struct Filter {
    /// Take only names that match; * is any text and ? any character. Can be repeated
    #[arg(short, long, value_name = "PATTERN", value_parser = pattern)]
    include: Vec<WildMatch>,
    /// Leave out names that match. Can be repeated
    #[arg(short = 'x', long, value_name = "PATTERN", value_parser = pattern)]
    exclude: Vec<WildMatch>,
    /// What comes before the names that it is asked about, in a subfolder.
    #[arg(skip)]
    pub prefix: String,
}

fn pattern(text: &str) -> Result<WildMatch, Infallible> {
    Ok(WildMatch::new(text))
}

impl Filter {
    pub fn full_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.prefix.is_empty() { name.into() } else { format!("{}{name}", self.prefix).into() }
    }

    pub fn takes(&self, name: &str) -> bool {
        let name = &self.full_name(name);
        let any_matches = |patterns: &[WildMatch]| patterns.iter().any(|own| own.matches(name));
        (self.include.is_empty() || any_matches(&self.include)) && !any_matches(&self.exclude)
    }

    /// Refuses a filter that has left nothing, which would otherwise pass for success.
    pub fn check_any(&self, taken: usize, what: &str) -> anyhow::Result<()> {
        let takes_all = self.include.is_empty() && self.exclude.is_empty();
        anyhow::ensure!(
            taken > 0 || takes_all,
            "--include and --exclude leave no {what}: a pattern must match a whole name, as '*bias*' can"
        );
        Ok(())
    }
}
