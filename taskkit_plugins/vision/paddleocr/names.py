"""PaddleOCR's component names, by kind, so that one we lack is not mistaken for a misspelling."""

_NAMES = {
    "architecture": "DistillationModel",
    "rectifier": "GA_SPIN STN_ON TBSRN TPS TSRN",
    "backbone": """
        DenseNet DonutSwinModel EfficientNetb3_PREN HybridTransformer MTB MicroNet
        MobileNetV1Enhance MobileNetV3 PPHGNetV2_B4 PPHGNet_small PPLCNet PPLCNetV2_base PPLCNetV3
        RepSVTR RepSVTR_det ResNet ResNet31 ResNet32 ResNet45 ResNetFPN ResNetRFL ResNet_ASTER
        ResNet_SAST ResNet_vd SVTRNet SVTRv2 ShallowCNN ViT ViTParseQ ViTSTR
    """,
    "neck": """
        CSPPAN CTFPN DBFPN EASTFPN FCEFPN FPN FPN_UNet LKPAN PGFPN PRENFPN RFAdaptor RSEFPN SASTFPN
        SequenceEncoder
    """,
    "head": """
        ABINetHead AsterHead AttentionHead CANHead CPPDHead CTCHead CT_Head ClsHead DBHead DRRGHead
        EASTHead FCEHead LaTeXOCRHead MultiHead PFHeadLocal PRENHead PSEHead ParseQHead RFLHead
        RobustScannerHead SARHead SASTHead SATRNHead SPINAttentionHead SRNHead Transformer VLHead
    """,
    "loss": """
        AsterLoss AttentionLoss CANLoss CELoss CPPDLoss CTCLoss CTLoss ClsLoss CombinedLoss DBLoss
        DRRGLoss EASTLoss FCELoss LaTeXOCRLoss MultiLoss NRTRLoss PRENLoss PSELoss ParseQLoss
        RFLLoss SARLoss SASTLoss SATRNLoss SPINAttentionLoss SRNLoss VLLoss
    """,
    "postprocess": """
        ABINetLabelDecode AttnLabelDecode CANLabelDecode CPPDLabelDecode CTCLabelDecode
        CTPostProcess ClsPostProcess DBPostProcess DRRGPostprocess DistillationCTCLabelDecode
        DistillationDBPostProcess DistillationSARLabelDecode EASTPostProcess FCEPostProcess
        LaTeXOCRDecode NRTRLabelDecode PRENLabelDecode PSEPostProcess ParseQLabelDecode
        RFLLabelDecode SARLabelDecode SASTPostProcess SATRNLabelDecode SEEDLabelDecode
        SPINLabelDecode SRNLabelDecode UniMERNetDecode VLLabelDecode ViTSTRLabelDecode
    """,
    "metric": """
        CANMetric CNTMetric CTMetric ClsMetric DetFCEMetric DetMetric DistillationMetric
        LaTeXOCRMetric RecMetric
    """,
    "dataset": "LMDBDataSet LaTeXOCRDataSet MultiScaleDataSet PGDataSet PubTabDataSet",
    "transform": """
        ABINetLabelEncode ABINetRecAug ABINetRecResizeImg AttnLabelEncode BaseDataAugmentation
        CANLabelEncode CPPDLabelEncode CTLabelEncode ColorJitter CopyPaste DRRGTargets
        FCENetTargets Fasttext GrayImageChannelFormat GrayRecResizeImg GroupRandomCropPadding
        GroupRandomHorizontalFlip GroupRandomRotate MakeCentripetalShift MakePseGt MakeShrink
        NRTRLabelEncode PRENLabelEncode PRENResizeImg Pad ParseQLabelEncode ParseQRecAug
        RFLLabelEncode RFLRecResizeImg RandAugment RandomCropFlip RandomCropImgMask
        RandomCropPolyInstances RandomRotatePolyInstances RandomScale RandomScaling Resize
        RobustScannerRecResizeImg SARLabelEncode SARRecResizeImg SASTProcessTrain SATRNLabelEncode
        SEEDLabelEncode SPINLabelEncode SPINRecResizeImg SSLRotateResize SVTRRecAug
        SVTRRecResizeImg ScaleAlignedShort SquareResizePad VLLabelEncode VLRecResizeImg
        ViTSTRLabelEncode
    """,
    "optimizer": "Adadelta RMSProp",
    "regularizer": "L1",
    "lr": """
        CyclicalCosine DecayLearningRate Linear LinearWarmupCosine MultiStepDecay Step TwoStepCosine
    """,
}
COMPONENTS = {kind: dict.fromkeys(names.split(), "PaddleOCR") for kind, names in _NAMES.items()}
