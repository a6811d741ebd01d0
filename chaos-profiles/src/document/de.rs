//! Feeds the tree to serde. The wanted type decides how a scalar reads, so `name: 010` stays text.
//!
//! Two shorthands hold everywhere: one value stands for a list of one, and a bare word stands for
//! an enum variant with default options.

use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

use super::Format;
use super::error::Problem;
use super::tree::{Node, Value};

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    node: &'a Node,
    format: Format,
}

type Read<T> = Result<T, Problem>;

impl<'a> Reader<'a> {
    pub fn new(node: &'a Node, format: Format) -> Self {
        Self { node, format }
    }

    pub fn read<T: DeserializeOwned>(self) -> Read<T> {
        self.feed(std::marker::PhantomData)
    }

    fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        seed.deserialize(self).map_err(|problem| problem.at(&self.node.place))
    }

    fn scalar<T>(self, wanted: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Read<T> {
        self.node
            .text()
            .filter(|_| !self.node.is_null())
            .and_then(parse)
            .ok_or_else(|| self.mismatch(wanted))
    }

    fn mismatch(self, wanted: &str) -> Problem {
        let found = match &self.node.value {
            _ if self.node.is_null() => "nothing".into(),
            Value::Scalar { .. } if self.format.secret => "text".into(),
            Value::Scalar { text, .. } => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        Problem::new(
            format!("expected {wanted}, found {found}"),
            format!("write {wanted} here, and check the indentation"),
        )
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            let wanted = format!("a whole number from 0 to {}", <$type>::MAX);
            visitor.$visit(self.scalar(&wanted, |text| text.parse().ok())?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    /// Untyped values are Kubernetes data, so they read as kubectl reads them (YAML 1.1).
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match &self.node.value {
            _ if self.node.is_null() => visitor.visit_unit(),
            Value::Scalar { text, plain: true } => {
                match (boolean(text), integer(text), float(text)) {
                    (Some(value), ..) => visitor.visit_bool(value),
                    (_, Some(value), _) => visitor.visit_i64(value),
                    (.., Some(value)) => visitor.visit_f64(value),
                    _ => visitor.visit_str(text),
                }
            }
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    whole_numbers!(deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_bool(self.scalar("true or false", boolean)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_f64(self.scalar("a number such as 0.5", float)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.node.is_null() && !self.format.strict {
            return visitor.visit_str("");
        }
        visitor.visit_str(self.scalar("one value", Some)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_str(self.node.text().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match (self.node.is_null(), self.format.strict) {
            (true, true) => {
                Err(Problem::new("this key has no value", "give it one, or remove the key"))
            }
            (true, false) => visitor.visit_none(),
            (false, _) => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let items = match &self.node.value {
            Value::List(items) => items.as_slice(),
            _ if self.node.is_null() => &[],
            _ => std::slice::from_ref(self.node),
        };
        visitor.visit_seq(Items { rest: items.iter(), format: self.format })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let rest = match &self.node.value {
            Value::Map(entries) => entries.as_slice(),
            _ if self.node.is_null() => &[],
            _ => return Err(self.mismatch("a map of `key: value`")),
        };
        visitor.visit_map(Entries { rest, format: self.format })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Read<V::Value> {
        match (&self.node.value, fields) {
            (Value::Map(_), _) => self.deserialize_map(visitor),
            _ if self.node.is_null() => self.deserialize_map(visitor),
            (_, []) => Err(self.mismatch("no options")),
            _ => Err(self.mismatch(&format!(
                "a map with keys such as {}",
                fields[..fields.len().min(3)].join(", ")
            ))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        let nothing = Node {
            place: self.node.place.clone(),
            value: Value::Scalar { text: String::new(), plain: true },
        };
        let (name, options) = match &self.node.value {
            Value::Scalar { .. } if !self.node.is_null() => (self.node, &nothing),
            Value::Map(entries) => match entries.as_slice() {
                [(name, options)] => (name, options),
                [_, (second, _), ..] => {
                    let hint = "nest the options under the name, as in `{latency: {delay: 1s}}`, and give each name its own item";
                    return Err(
                        Problem::new("only one name may stand here", hint).at(&second.place)
                    );
                }
                [] => return Err(self.mismatch("a name")),
            },
            _ => return Err(self.mismatch("a name")),
        };
        visitor.visit_enum(Variant {
            name: Reader::new(name, self.format),
            options: Reader::new(options, self.format),
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { i8 i16 i32 i64 u8 f32 char bytes byte_buf unit unit_struct tuple tuple_struct }
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Some(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Some(false)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    if !digits.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits = digits.replace('_', "");
    let prefixed =
        [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
            Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix))
        });
    let (digits, radix) = prefixed.unwrap_or((&digits, 10));
    i64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with(['+', '-']))
        .map(|value| sign * value)
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

struct Items<'a> {
    rest: std::slice::Iter<'a, Node>,
    format: Format,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.rest.next().map(|item| Reader::new(item, self.format).feed(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: &'a [(Node, Node)],
    format: Format,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.rest.first().map(|(key, _)| Reader::new(key, self.format).feed(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        let (key, value) =
            self.rest.split_off_first().ok_or_else(|| Problem::new("a value has no key", ""))?;
        // An absent value has no place of its own.
        let place = if value.is_null() { &key.place } else { &value.place };
        seed.deserialize(Reader::new(value, self.format)).map_err(|problem| problem.at(place))
    }
}

struct Variant<'a> {
    name: Reader<'a>,
    options: Reader<'a>,
}

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Problem;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Reader<'a>)> {
        Ok((self.name.feed(seed)?, self.options))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = Problem;

    fn unit_variant(self) -> Read<()> {
        if self.node.is_null() { Ok(()) } else { Err(self.mismatch("no options")) }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.feed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        de::Deserializer::deserialize_seq(self, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Read<V::Value> {
        de::Deserializer::deserialize_map(self, visitor)
    }
}
