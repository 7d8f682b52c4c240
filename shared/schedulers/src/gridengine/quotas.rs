//! Parses Grid Engine's *resource quota sets*, which limit what users, projects, queues and hosts
//! may have in use. It takes the output of `qconf -srqs`, and finds the rules that bind a job.

/// One enabled set. Only the first of its rules that matches a job applies to that job.
pub(super) struct QuotaSet {
    pub(super) name: String,
    rules: Vec<Rule>,
}

/// One `limit` line.
pub(super) struct Rule {
    filters: Vec<Filter>,
    /// The complexes that it limits, each with its limit as written.
    pub(super) limits: Vec<(String, String)>,
}

/// What a rule can be restricted to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Users,
    Projects,
    Environments,
    Queues,
    Hosts,
}

struct Filter {
    scope: Scope,
    /// Whether it is in braces, which give each match a quota of its own.
    is_for_each: bool,
    /// Patterns and groups. One that starts with `!` is an exception.
    items: Vec<String>,
}

/// A job in one queue instance, as far as a rule can tell.
pub(super) trait Subject {
    /// Its user, project and so on, if it has one.
    fn name(&self, scope: Scope) -> Option<&str>;

    /// Whether a pattern or a group stands for that.
    fn is(&self, scope: Scope, item: &str) -> bool;
}

impl QuotaSet {
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        let mut sets = vec![];
        for line in text.replace("\\\n", " ").lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            match (&words[..], sets.last_mut()) {
                (["name", name], _) => {
                    sets.push((true, Self { name: (*name).into(), rules: vec![] }));
                }
                (["enabled", value], Some((is_enabled, _))) => {
                    *is_enabled = super::complexes::is_true(value);
                }
                (["limit", rule @ ..], Some((_, set))) => set.rules.extend(Rule::parse(rule)),
                _ => {}
            }
        }
        sets.into_iter().filter_map(|(is_enabled, set)| is_enabled.then_some(set)).collect()
    }

    /// The rule that applies to the job, and its position.
    pub(super) fn rule_for(&self, job: &impl Subject) -> Option<(usize, &Rule)> {
        let mut rules = self.rules.iter().enumerate();
        rules.find(|(_, rule)| rule.filters.iter().all(|filter| filter.passes(job)))
    }

    /// The access lists or host groups that its rules name, each with its `@`.
    pub(super) fn groups(&self, scope: Scope) -> impl Iterator<Item = &str> {
        let filters = self.rules.iter().flat_map(|rule| &rule.filters);
        let items = filters.filter(move |it| it.scope == scope).flat_map(|it| &it.items);
        items.map(|item| item.trim_start_matches('!')).filter(|item| item.starts_with('@'))
    }
}

impl Rule {
    /// Parses `[name NAME] [SCOPE LIST]… to COMPLEX=LIMIT,…`.
    fn parse(mut words: &[&str]) -> Option<Self> {
        let mut filters = vec![];
        loop {
            let (key, rest) = words.split_first()?;
            // A list may have a space after each comma.
            let last = rest.iter().position(|word| !word.ends_with(','))?;
            let list = rest[..=last].concat();
            words = &rest[last + 1..];
            let scope = match *key {
                "users" => Scope::Users,
                "projects" => Scope::Projects,
                "pes" => Scope::Environments,
                "queues" => Scope::Queues,
                "hosts" => Scope::Hosts,
                "to" => {
                    let limits = list.split(',').filter_map(|it| it.split_once('='));
                    let limits = limits.map(|(name, limit)| (name.into(), limit.into())).collect();
                    return Some(Self { filters, limits });
                }
                _ => continue,
            };
            let items = list.trim_matches(['{', '}']).split(',').map(str::to_owned).collect();
            filters.push(Filter { scope, is_for_each: list.starts_with('{'), items });
        }
    }

    /// Whether each host has this quota to itself, so that more hosts give more room.
    pub(super) fn is_for_each_host(&self) -> bool {
        self.filters.iter().any(|it| it.scope == Scope::Hosts && it.is_for_each)
    }

    /// The names that tell the job's own quota from the others under this rule.
    pub(super) fn holders<'a>(&self, job: &'a impl Subject) -> Vec<&'a str> {
        let filters = self.filters.iter().filter(|it| it.is_for_each);
        filters.filter_map(|it| job.name(it.scope)).collect()
    }
}

impl Filter {
    fn passes(&self, job: &impl Subject) -> bool {
        let (exceptions, items): (Vec<_>, Vec<_>) =
            self.items.iter().partition(|item| item.starts_with('!'));
        !exceptions.iter().any(|item| job.is(self.scope, &item[1..]))
            && (items.is_empty() || items.iter().any(|item| job.is(self.scope, item)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct User(&'static str);

    impl Subject for User {
        fn name(&self, scope: Scope) -> Option<&str> {
            (scope == Scope::Users).then_some(self.0)
        }

        fn is(&self, scope: Scope, item: &str) -> bool {
            self.name(scope).is_some_and(|name| item == "*" || item == name)
        }
    }

    #[test]
    fn only_the_first_matching_rule_of_an_enabled_set_applies() {
        let sets = QuotaSet::parse_all(
            "{\n name off\n enabled FALSE\n limit to slots=0\n}\n\
             {\n name on\n description \"limit to one\"\n enabled TRUE\n\
             limit projects * to slots=1\n\
             limit name to users {*, \\\n !root} to slots=2,gpu=1\n limit to slots=3\n}\n",
        );
        let [set] = &sets[..] else { panic!("there is one enabled set") };
        let (at, rule) = set.rule_for(&User("guest")).unwrap();
        assert_eq!((at, rule.limits.len(), rule.holders(&User("guest"))), (1, 2, vec!["guest"]));
        assert_eq!(set.rule_for(&User("root")).unwrap().0, 2);
    }
}
