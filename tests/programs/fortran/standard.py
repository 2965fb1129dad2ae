"""Compares the modules in a folder with the MPI Forum's own list of procedures: names, types, ranks and intents."""
import re
import sys

import pympistandard as standard

# These are written by hand, and are not indented as the generated ones are.
BY_HAND = {"mpi_sizeof", "mpi_f_sync_reg"}


def joined(text):
    return re.sub(r"&\s*\n", "", text).lower()


def dummies(text):
    found = {}
    for attributes, names in re.findall(r"^\s*(?!use|!)(\w.*?)::(.*)", text, re.M):
        attributes = re.sub(r"\s|kind=|\(4\)", "", attributes)
        of_type = re.match(r"character|\w+(\([^)]*\))?", attributes)[0]
        intent = re.search(r"intent\((\w+)\)", attributes)
        for name, shape in re.findall(r"(\w+)(\([^)]*\))?", names):
            rank = "any" if ".." in shape + attributes else len(shape) and shape.count(",") + 1
            found[name] = of_type, rank, intent and intent[1], "asynchronous" in attributes
    return found


def procedures(file):
    with open(f"{sys.argv[1]}/{file}") as source:
        bodies = re.findall(r"^ (?:subroutine|function) (\w+)\((.*?)\)\n(.*?)^ end ", joined(source.read()), re.M | re.S)
    return {re.sub("_f08(ts)?$", "", name): (re.findall(r"\w+", names), dummies(body)) for name, names, body in bodies}


standard.use_api_version(1)
classic, modern = procedures("mpi.F90"), procedures("mpi_f08.F90")

for procedure in standard.all_f90_procedures():
    if procedure.name.lower() not in BY_HAND:
        names = [parameter.name.lower() for parameter in procedure.express.f90.parameters]
        assert classic[procedure.name.lower()][0] == names, procedure.name

for procedure in standard.all_f08_procedures():
    if procedure.name.lower() in BY_HAND:
        continue
    forms = {"": procedure.express.f08}
    if procedure.has_embiggenment():
        forms["_c"] = procedure.express.embiggen.f08
    for suffix, form in forms.items():
        names, ours = modern.pop(procedure.name.lower() + suffix)
        assert names == [parameter.name.lower() for parameter in form.parameters], procedure.name
        theirs = dummies(joined(str(form)))
        for name in names:
            (of_type, rank, intent, is_asynchronous), wanted = ours[name], theirs[name]
            # With no intent, an argument takes all that it would take with one.
            assert (of_type, rank) == wanted[:2] and intent in (None, wanted[2]), (procedure.name, name)
            assert is_asynchronous or rank != "any" or not wanted[3], (procedure.name, name)

assert not modern, f"the standard lacks {list(modern)}"
print("ok")
