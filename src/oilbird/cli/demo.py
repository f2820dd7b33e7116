from oilbird.cli.options import Output
from oilbird.cli.printing import print_result


def command(*, output: Output = None) -> None:
    """Simulate a foggy drive with a loop, map it, and find a second drive in that map."""
    from oilbird.workflows.demo import demo

    mapped, found = demo(output, progress=True)
    print("A drive round a foggy town")
    print_result(mapped)
    print("\nA second drive, the other way and in snow, in that map")
    print_result(found)
