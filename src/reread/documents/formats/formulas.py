"""Write mathematics on one line, with its structure kept: MathML from HTML, and Office's equations."""

import re
from collections.abc import Callable, Mapping, Sequence

from reread.documents.formats.package import Element

OFFICE_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"

_ONE_TERM = re.compile(r"\d+(\.\d+)?|\D|\([^()]*\)")
_SCRIPTS = {"msup": "^", "msub": "_", "msubsup": "_^", "mover": "^", "munder": "_", "munderover": "_^"}
_OFFICE_FRAMES = {"num": "({})", "den": "/({})", "sup": "^({})", "sub": "_({})", "bar": "bar({})"}


def mathml_text(tag: str, attributes: Mapping[str, str], children: Sequence[str]) -> str:
    """The text of one MathML element, given that of its children."""
    terms = [child if not child or _ONE_TERM.fullmatch(child) else f"({child})" for child in children]
    match tag:
        case "mfrac" if len(terms) == 2:
            has_bar = not re.fullmatch(r"0[a-z]*", attributes.get("linethickness", ""))
            return ("/" if has_bar else " choose ").join(terms)
        case "msqrt":
            return f"√({''.join(children)})"
        case "mroot" if len(terms) == 2:
            return f"{terms[0]}^(1/{terms[1]})"
        case "mfenced":
            return attributes.get("open", "(") + ", ".join(children) + attributes.get("close", ")")
        case "mtable":
            return f"[{'; '.join(children)}]"
        case "mtr" | "mlabeledtr":
            return ", ".join(children)
        case "menclose":
            return f"{attributes.get('notation', 'longdiv')}({''.join(children)})"
        case "mprescripts":
            return "\0"
        case "mmultiscripts" if terms:
            split = children.index("\0") if "\0" in children else len(children)
            return _scripts(terms[split + 1 :]) + terms[0] + _scripts(terms[1:split])
        case "mphantom" | "annotation" | "annotation-xml":
            return ""
        case _ if tag in _SCRIPTS and terms:
            base = children[0] if children[0].isalpha() else terms[0]
            return base + "".join(sign + term for sign, term in zip(_SCRIPTS[tag], terms[1:], strict=False))
    text = ""
    for child in children:
        # Without a space, 3 and 1/2 would read as 31/2, and x^2 and y as x^2y.
        runs_on = (text[-1:].isdigit() and child[:1].isdigit()) or re.search(r"[/^_][\w.]+$", text[-40:])
        text += " " + child if runs_on and re.match(r"[\w(√]", child) else child
    return text


def office_math_text(element: Element, other_text: Callable[[Element], str]) -> str:
    """The text of an element of an Office equation. `other_text` reads the elements of other namespaces."""
    if not element.tag.startswith(OFFICE_MATH):
        return other_text(element)
    name = element.tag.removeprefix(OFFICE_MATH)

    def texts(*tags: str) -> list[str]:
        children = element.iterchildren(*(OFFICE_MATH + tag for tag in tags))
        return [office_math_text(child, other_text) for child in children]

    def setting(key: str, default: str) -> str:
        found = element.find(f"{OFFICE_MATH}{name}Pr/{OFFICE_MATH}{key}")
        return default if found is None else found.get(OFFICE_MATH + "val", default)

    match name:
        case "t":
            return element.text or ""
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(texts("e")) + setting("endChr", ")")
        case "f" if setting("type", "bar") == "noBar":
            return "".join(texts("num", "den")).replace(")/(", ") choose (", 1)
        case "rad":
            degree, radicand = "".join(texts("deg")), "".join(texts("e"))
            return f"({radicand})^(1/({degree}))" if degree else f"√({radicand})"
        case "nary":
            return setting("chr", "∫") + "".join(texts("sub", "sup")) + " " + "".join(texts("e"))
        case "limLow" | "limUpp":
            return f"{''.join(texts('e'))}{'_' if name == 'limLow' else '^'}({''.join(texts('lim'))})"
        case "acc":
            return "".join(texts("e")) + setting("chr", "\u0302")
        case "m" | "eqArr":
            return f"[{'; '.join(texts('mr', 'e'))}]"
        case "mr":
            return ", ".join(texts("e"))
    text = "".join(texts())
    return _OFFICE_FRAMES[name].format(text) if text and name in _OFFICE_FRAMES else text


def _scripts(terms: Sequence[str]) -> str:
    """Write a list in which indices and powers alternate."""
    return "".join("_^"[index % 2] + term for index, term in enumerate(terms) if term)
