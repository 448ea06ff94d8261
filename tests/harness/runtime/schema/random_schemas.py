"""Seeded JSON Schemas, and values that nearly fit them."""

KEYS = [
    "id",
    "total",
    "from",
    "class",
    "first-name",
    "9",
    "",
    "__x",
    "größe",
    "名",
    'a"b\\',
    "title",
    "type",
    "int",
]
KEYS += ["properties", "$ref", "default", "from_", "self"]
TYPE_NAMES = ["Order", "order", "Literal", "list", "None", "a/b c", "Page[Row]", "2", "tool", "ToolError"]
TEXTS = [
    'say "hi"',
    '"""',
    'ends with "',
    "C:\\new\\x",
    "\\",
    "two\nlines\r",
    "nul\0",
    "'''",
    "# {x}",
    "\u2028é",
]
SCALARS = ["a", "b", "", 'q"\\\n', 0, 1, -7, 2.5, True, False, None]
TYPES = ["string", "integer", "number", "boolean", "null"]


class Schemas:
    """With `exact`, only what Python's types can say. `marks` collects what the text must show."""

    def __init__(self, random, *, exact):
        self.random, self.exact, self.marks = random, exact, 0
        self.home = random.choice(["$defs", "definitions"])
        self.names = random.sample(TYPE_NAMES, 3)

    def root(self, *, arguments):
        defs = {name: self.annotated(self.container(2)) for name in self.names}
        top = self.record(2, closable=True) if arguments else self.any(3)
        if arguments and self.random.random() < 0.2:
            defs["Root"], top = top, {"$ref": f"#/{self.home}/Root"}
        return {**top, self.home: defs}

    def mark(self):
        self.marks += 1
        return 770_000 + self.marks

    def annotated(self, schema):
        if self.random.random() < 0.3:
            schema["description"] = f"{self.mark()} {self.random.choice(TEXTS)}"
        return schema

    def any(self, depth):
        makers = [self.scalar, self.values, self.reference]
        if depth > 0:
            makers += [self.container, self.container, self.union, self.intersection]
        return self.annotated(self.random.choice(makers)(depth))

    def scalar(self, _depth):
        types = self.random.sample(TYPES, self.random.choice([1, 1, 2]))
        schema = {"type": types[0] if len(types) == 1 else types}
        if not self.exact and self.random.random() < 0.6:
            schema |= self.random.choice(
                [
                    {"maximum": self.mark()},
                    {"maxLength": self.mark()},
                    {"format": f"f{self.mark()}"},
                    {"pattern": f'^\\w?$|"{self.mark()}'},
                    {"default": self.mark()},
                    {"not": {"const": self.mark()}},
                ]
            )
        return schema

    def values(self, _depth):
        values = self.random.sample(SCALARS if self.exact else [*SCALARS, [1], {"a": None}], 3)
        typed = {"enum": values, "type": self.random.choice(TYPES)}
        return self.random.choice([{"enum": values}, {"const": values[0]}, typed, {}])

    def reference(self, _depth):
        name = self.random.choice(self.names).replace("/", "~1").replace(" ", "%20")
        return {"$ref": f"#/{self.home}/{name}"}

    def container(self, depth):
        kind = self.random.choice(["record", "record", "list", "map", "tuple"])
        if kind == "record":
            return self.record(depth, closable=not self.exact)
        if kind == "list":
            return {"type": "array", "items": self.any(depth - 1)}
        if kind == "map":
            return {"type": "object", "additionalProperties": self.any(depth - 1)}
        size = {"minItems": 2, "maxItems": 2} if self.exact or self.random.random() < 0.5 else {}
        return {"type": "array", "prefixItems": [self.any(depth - 1), self.any(depth - 1)], **size}

    def record(self, depth, *, closable=False):
        keys = self.random.sample(KEYS, self.random.randint(1, 3))
        schema = {
            "type": "object",
            "properties": {key: self.any(depth - 1) for key in keys},
            "required": [key for key in keys if self.random.random() < 0.5],
        }
        if self.random.random() < 0.3:
            schema["title"] = self.random.choice(TYPE_NAMES)
        if closable and self.random.random() < 0.5:
            schema["additionalProperties"] = False
        return schema

    def union(self, depth):
        key = "anyOf" if self.exact else self.random.choice(["anyOf", "oneOf"])
        return {key: [self.any(depth - 1), self.random.choice([{"type": "null"}, self.any(depth - 1)])]}

    def intersection(self, depth):
        if self.random.random() < 0.3:
            return {"allOf": [self.reference(0)]}
        if not self.exact:
            return {"allOf": [self.any(depth - 1), self.any(depth - 1)]}
        first, second = self.record(depth), self.record(depth)
        return (
            first if first["properties"].keys() & second["properties"].keys() else {"allOf": [first, second]}
        )


def near_value(random, schema, root, depth=5):
    def part(child):
        return near_value(random, child, root, depth - 1)

    if depth == 0 or random.random() < 0.08:
        return random.choice([*SCALARS, [], {}, [1, "a", None]])
    if "$ref" in schema:
        _, home, name = schema["$ref"].split("/")
        return part(root[home][name.replace("~1", "/").replace("%20", " ")])
    if "allOf" in schema:
        values = [part(child) for child in schema["allOf"]]
        return values[0] | values[-1] if all(isinstance(value, dict) for value in values) else values[0]
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return part(random.choice(members))
    if "enum" in schema or "const" in schema:
        return random.choice(schema.get("enum") or [schema["const"]])
    if "properties" in schema:
        chances = {key: 0.95 if key in schema["required"] else 0.5 for key in schema["properties"]}
        return {
            key: part(child) for key, child in schema["properties"].items() if random.random() < chances[key]
        }
    if "additionalProperties" in schema:
        return {key: part(schema["additionalProperties"]) for key in "xy"[: random.randint(0, 2)]}
    if "prefixItems" in schema:
        return [part(child) for child in schema["prefixItems"]]
    if "items" in schema:
        return [part(schema["items"]) for _ in range(random.randint(0, 2))]
    examples = {"string": "a", "integer": 3, "number": 0.5, "boolean": True, "null": None}
    types = schema.get("type", TYPES)
    return examples[types if isinstance(types, str) else random.choice(types)]
