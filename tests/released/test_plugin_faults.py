from drsweep.scheduling.upgrade import may_freeze_a_backbone


def test_a_frozen_dataclass_is_no_reason_to_train_again():
    head = "@register('own')\n@dataclass(frozen=True)\n"
    assert not may_freeze_a_backbone(head + "class Own(Loss): ...")
    assert not may_freeze_a_backbone(head + "class Own(Model):\n def build(self, task): return Linear(3, 5)")
    assert may_freeze_a_backbone(head + "class Own(OnBackbone): ...")
    assert may_freeze_a_backbone(
        head + "class Own(Model):\n def build(self, t): return Classifier(a, b, True)"
    )
