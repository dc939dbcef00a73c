"""Show each argument's real default. The docstring parser takes the first of a set of choices."""

import griffe


class DefaultsFromSignatures(griffe.Extension):
    def on_object(self, *, obj, **kwargs):
        if not (obj.docstring and (obj.is_class or obj.is_function)):
            return
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for described in section.value:
                    if described.name in obj.parameters:
                        described.default = obj.parameters[described.name].default
